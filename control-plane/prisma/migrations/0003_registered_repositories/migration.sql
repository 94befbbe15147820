-- AlterTable
ALTER TABLE "repository" ALTER COLUMN "owner_id" DROP NOT NULL;

-- CreateTable
CREATE TABLE "remote" (
    "id" TEXT NOT NULL,
    "url" TEXT NOT NULL,
    "name" TEXT,
    "credential" TEXT,
    "added_by_id" TEXT NOT NULL,
    "added_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "remote_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "remote_snapshot" (
    "remote_id" TEXT NOT NULL,
    "sha256" TEXT NOT NULL,
    "commit" TEXT NOT NULL,
    "document" TEXT NOT NULL,
    "complete" BOOLEAN NOT NULL,
    "taken_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "remote_snapshot_pkey" PRIMARY KEY ("remote_id","sha256")
);

-- CreateTable
CREATE TABLE "pushed_commit" (
    "task_id" TEXT NOT NULL,
    "remote_id" TEXT NOT NULL,
    "branch" TEXT NOT NULL,
    "commit" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "pushed_commit_pkey" PRIMARY KEY ("task_id","remote_id","branch","commit")
);

-- CreateTable
CREATE TABLE "push_lock" (
    "task_id" TEXT NOT NULL,
    "holder" TEXT NOT NULL,
    "expires_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "push_lock_pkey" PRIMARY KEY ("task_id")
);

-- CreateIndex
CREATE UNIQUE INDEX "remote_url_key" ON "remote"("url");

-- CreateIndex
CREATE UNIQUE INDEX "remote_name_key" ON "remote"("name");

-- CreateIndex
CREATE INDEX "remote_snapshot_remote_id_commit_idx" ON "remote_snapshot"("remote_id", "commit");

-- CreateIndex
CREATE INDEX "remote_snapshot_remote_id_taken_at_idx" ON "remote_snapshot"("remote_id", "taken_at");

-- AddForeignKey
ALTER TABLE "remote" ADD CONSTRAINT "remote_id_fkey" FOREIGN KEY ("id") REFERENCES "repository"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "remote" ADD CONSTRAINT "remote_added_by_id_fkey" FOREIGN KEY ("added_by_id") REFERENCES "principal"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "remote_snapshot" ADD CONSTRAINT "remote_snapshot_remote_id_fkey" FOREIGN KEY ("remote_id") REFERENCES "remote"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "pushed_commit" ADD CONSTRAINT "pushed_commit_task_id_fkey" FOREIGN KEY ("task_id") REFERENCES "task"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "pushed_commit" ADD CONSTRAINT "pushed_commit_remote_id_fkey" FOREIGN KEY ("remote_id") REFERENCES "remote"("id") ON DELETE RESTRICT ON UPDATE CASCADE;
