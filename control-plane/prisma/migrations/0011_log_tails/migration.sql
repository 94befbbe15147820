-- CreateTable
CREATE TABLE "log_tail" (
    "invocation_id" TEXT NOT NULL,
    "sequence" INTEGER NOT NULL,
    "text" TEXT NOT NULL,
    "covered" INTEGER NOT NULL,

    CONSTRAINT "log_tail_pkey" PRIMARY KEY ("invocation_id")
);
