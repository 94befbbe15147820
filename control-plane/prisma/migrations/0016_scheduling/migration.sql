-- AlterTable
ALTER TABLE "runner_process" ADD COLUMN     "labels" TEXT[] DEFAULT ARRAY[]::TEXT[],
ADD COLUMN     "memory_mb" INTEGER,
ADD COLUMN     "platform" TEXT,
ADD COLUMN     "rest" TEXT,
ADD COLUMN     "warm" TEXT[] DEFAULT ARRAY[]::TEXT[];

-- AlterTable
ALTER TABLE "task" ADD COLUMN     "lane" TEXT NOT NULL DEFAULT '',
ADD COLUMN     "request_hash" TEXT,
ADD COLUMN     "submission" TEXT,
ADD COLUMN     "warmth" TEXT NOT NULL DEFAULT '';

-- CreateIndex
CREATE INDEX "invocation_claimed_at_idx" ON "invocation"("claimed_at");

-- CreateIndex
CREATE UNIQUE INDEX "task_submission_key" ON "task"("submission");

CREATE INDEX task_lane_idx ON task (lane, created_at) INCLUDE (not_before, user_name) WHERE state = 'queued';
