-- CreateTable
CREATE TABLE "principal" (
    "id" TEXT NOT NULL,
    "kind" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "admin" BOOLEAN NOT NULL DEFAULT false,

    CONSTRAINT "principal_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "token" (
    "sha256" TEXT NOT NULL,
    "principal_id" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "token_pkey" PRIMARY KEY ("sha256")
);

-- CreateTable
CREATE TABLE "repository" (
    "id" TEXT NOT NULL,
    "owner_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "name" TEXT NOT NULL,

    CONSTRAINT "repository_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "pack" (
    "repository_id" TEXT NOT NULL,
    "sha256" TEXT NOT NULL,
    "store" TEXT NOT NULL,

    CONSTRAINT "pack_pkey" PRIMARY KEY ("repository_id","sha256")
);

-- CreateTable
CREATE TABLE "tree" (
    "repository_id" TEXT NOT NULL,
    "oid" TEXT NOT NULL,

    CONSTRAINT "tree_pkey" PRIMARY KEY ("repository_id","oid")
);

-- CreateTable
CREATE TABLE "blob_chunk" (
    "sha256" TEXT NOT NULL,
    "index" INTEGER NOT NULL,
    "bytes" BYTEA NOT NULL,

    CONSTRAINT "blob_chunk_pkey" PRIMARY KEY ("sha256","index")
);

-- CreateTable
CREATE TABLE "task" (
    "id" TEXT NOT NULL,
    "repository_id" TEXT NOT NULL,
    "state" TEXT NOT NULL,
    "document" TEXT NOT NULL,
    "instructions" TEXT NOT NULL,
    "created_at" TIMESTAMPTZ(3) NOT NULL,
    "updated_at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "task_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "invocation" (
    "id" TEXT NOT NULL,
    "task_id" TEXT NOT NULL,
    "kind" TEXT NOT NULL,
    "state" TEXT NOT NULL,
    "manifest" TEXT NOT NULL,
    "result" TEXT,
    "lease" TEXT,
    "lease_expires_at" TIMESTAMPTZ(3),
    "runner_id" TEXT,
    "runner_instance" TEXT,
    "runner_boot" TEXT,
    "queued_at" TIMESTAMPTZ(3) NOT NULL,
    "claimed_at" TIMESTAMPTZ(3),
    "ended_at" TIMESTAMPTZ(3),

    CONSTRAINT "invocation_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "delta" (
    "invocation_id" TEXT NOT NULL,
    "task_id" TEXT NOT NULL,
    "document" TEXT NOT NULL,
    "pack" TEXT NOT NULL,
    "sealed_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "delta_pkey" PRIMARY KEY ("invocation_id")
);

-- CreateTable
CREATE TABLE "model_call" (
    "id" BIGSERIAL NOT NULL,
    "task_id" TEXT NOT NULL,
    "invocation_id" TEXT NOT NULL,
    "provider" TEXT NOT NULL,
    "requested_model" TEXT NOT NULL,
    "answering_model" TEXT,
    "outcome" TEXT NOT NULL,
    "http_status" INTEGER,
    "error" TEXT,
    "input_tokens" INTEGER,
    "output_tokens" INTEGER,
    "cache_read_tokens" INTEGER,
    "cache_write_5m_tokens" INTEGER,
    "cache_write_1h_tokens" INTEGER,
    "cost_micro_usd" BIGINT,
    "estimated" BOOLEAN NOT NULL,
    "price_table" TEXT NOT NULL,
    "started_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "settled_at" TIMESTAMPTZ(3),

    CONSTRAINT "model_call_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "log_batch" (
    "id" BIGSERIAL NOT NULL,
    "task_id" TEXT NOT NULL,
    "invocation_id" TEXT NOT NULL,
    "sequence" INTEGER NOT NULL,
    "document" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,

    CONSTRAINT "log_batch_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "ledger_entry" (
    "seq" BIGINT NOT NULL,
    "task_id" TEXT,
    "document" TEXT NOT NULL,
    "hash" TEXT NOT NULL,

    CONSTRAINT "ledger_entry_pkey" PRIMARY KEY ("seq")
);

-- CreateIndex
CREATE UNIQUE INDEX "principal_kind_name_key" ON "principal"("kind", "name");

-- CreateIndex
CREATE UNIQUE INDEX "repository_owner_id_key_key" ON "repository"("owner_id", "key");

-- CreateIndex
CREATE INDEX "task_state_created_at_idx" ON "task"("state", "created_at");

-- CreateIndex
CREATE INDEX "task_created_at_idx" ON "task"("created_at");

-- CreateIndex
CREATE UNIQUE INDEX "invocation_lease_key" ON "invocation"("lease");

-- CreateIndex
CREATE INDEX "invocation_task_id_idx" ON "invocation"("task_id");

-- CreateIndex
CREATE INDEX "invocation_state_queued_at_idx" ON "invocation"("state", "queued_at");

-- CreateIndex
CREATE INDEX "delta_task_id_idx" ON "delta"("task_id");

-- CreateIndex
CREATE INDEX "model_call_task_id_idx" ON "model_call"("task_id");

-- CreateIndex
CREATE INDEX "log_batch_task_id_id_idx" ON "log_batch"("task_id", "id");

-- CreateIndex
CREATE UNIQUE INDEX "log_batch_invocation_id_sequence_key" ON "log_batch"("invocation_id", "sequence");

-- CreateIndex
CREATE INDEX "ledger_entry_task_id_seq_idx" ON "ledger_entry"("task_id", "seq");

-- AddForeignKey
ALTER TABLE "token" ADD CONSTRAINT "token_principal_id_fkey" FOREIGN KEY ("principal_id") REFERENCES "principal"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "repository" ADD CONSTRAINT "repository_owner_id_fkey" FOREIGN KEY ("owner_id") REFERENCES "principal"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "pack" ADD CONSTRAINT "pack_repository_id_fkey" FOREIGN KEY ("repository_id") REFERENCES "repository"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "tree" ADD CONSTRAINT "tree_repository_id_fkey" FOREIGN KEY ("repository_id") REFERENCES "repository"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "task" ADD CONSTRAINT "task_repository_id_fkey" FOREIGN KEY ("repository_id") REFERENCES "repository"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "invocation" ADD CONSTRAINT "invocation_task_id_fkey" FOREIGN KEY ("task_id") REFERENCES "task"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "invocation" ADD CONSTRAINT "invocation_runner_id_fkey" FOREIGN KEY ("runner_id") REFERENCES "principal"("id") ON DELETE SET NULL ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "delta" ADD CONSTRAINT "delta_invocation_id_fkey" FOREIGN KEY ("invocation_id") REFERENCES "invocation"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "delta" ADD CONSTRAINT "delta_task_id_fkey" FOREIGN KEY ("task_id") REFERENCES "task"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "model_call" ADD CONSTRAINT "model_call_task_id_fkey" FOREIGN KEY ("task_id") REFERENCES "task"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- AddForeignKey
ALTER TABLE "log_batch" ADD CONSTRAINT "log_batch_task_id_fkey" FOREIGN KEY ("task_id") REFERENCES "task"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- What is sealed or recorded stays as it is.
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION '% on % is not allowed', TG_OP, TG_TABLE_NAME;
END
$$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON "ledger_entry" EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE ON "delta" EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE ON "blob_chunk" EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OF "manifest" ON "invocation" EXECUTE FUNCTION refuse_change();
