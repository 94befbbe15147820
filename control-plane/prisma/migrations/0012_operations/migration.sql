-- CreateTable
CREATE TABLE "provider_hold" (
    "provider" TEXT NOT NULL,
    "until" TIMESTAMPTZ(3),
    "reason" TEXT NOT NULL,
    "held_by" TEXT NOT NULL,

    CONSTRAINT "provider_hold_pkey" PRIMARY KEY ("provider")
);

-- CreateTable
CREATE TABLE "runner_process" (
    "runner_id" TEXT NOT NULL,
    "instance" TEXT NOT NULL,
    "host" TEXT,
    "release" TEXT,
    "slots" INTEGER,
    "stopped" BOOLEAN NOT NULL DEFAULT false,
    "seen_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "runner_process_pkey" PRIMARY KEY ("runner_id","instance")
);

-- CreateTable
CREATE TABLE "stored_budget" (
    "per" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "every" TEXT NOT NULL,
    "micro_usd" BIGINT NOT NULL,
    "warn_at" DOUBLE PRECISION NOT NULL,

    CONSTRAINT "stored_budget_pkey" PRIMARY KEY ("per","name","every")
);

-- CreateTable
CREATE TABLE "revision" (
    "subject" TEXT NOT NULL,
    "number" INTEGER NOT NULL,
    "changed_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "revision_pkey" PRIMARY KEY ("subject")
);
