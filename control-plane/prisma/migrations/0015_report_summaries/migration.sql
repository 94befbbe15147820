-- A server fills both by reading the ledger from its start.

-- CreateTable
CREATE TABLE "report_facts" (
    "task_id" TEXT NOT NULL,
    "document" TEXT NOT NULL,

    CONSTRAINT "report_facts_pkey" PRIMARY KEY ("task_id")
);

-- CreateTable
CREATE TABLE "report_tally" (
    "grouped_by" TEXT NOT NULL,
    "repository" TEXT NOT NULL,
    "day" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "document" TEXT NOT NULL,

    CONSTRAINT "report_tally_pkey" PRIMARY KEY ("grouped_by","repository","day","name")
);
