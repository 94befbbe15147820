-- AlterTable
ALTER TABLE "task" ADD COLUMN     "awaits" TEXT,
ADD COLUMN     "part" BOOLEAN NOT NULL DEFAULT false,
ADD COLUMN     "replayable" BOOLEAN NOT NULL DEFAULT false,
ADD COLUMN     "status" TEXT NOT NULL DEFAULT 'ok',
ADD COLUMN     "user_kind" TEXT NOT NULL DEFAULT 'user',
ADD COLUMN     "user_name" TEXT NOT NULL DEFAULT '',
ADD COLUMN     "words" TEXT;

-- As tasks/columns.ts has them. The server fills in the words.
UPDATE task SET repo = left(repo, 300), (status, user_kind, user_name, part, awaits, replayable) = (
  SELECT d.status, d.created_by->>'kind', d.created_by->>'name', d.parent->'bounds' IS NOT NULL,
         CASE WHEN d.waiting_for = 'apply' THEN 'author'
              WHEN d.status = 'needs_context' AND (d.question IS NOT NULL OR d.fanout->'asking'->0 IS NOT NULL) THEN 'author'
              WHEN d.waiting_for = 'approval' THEN 'approver' END,
         d.approval IS NOT NULL AND d.route IS NOT NULL AND d.purpose IS NULL
           AND coalesce(d.kind->>'output', 'delta') = 'delta' AND coalesce(d.fanout->>'strategy', 'best_of') = 'best_of'
  FROM jsonb_to_record(regexp_replace(document, '\\u(0000|d[89a-f][0-9a-f]{2})', '\\u003f', 'g')::jsonb)
    AS d(status text, created_by jsonb, parent jsonb, waiting_for text, question text, fanout jsonb,
         approval jsonb, route jsonb, purpose text, kind jsonb));

-- CreateIndex
CREATE INDEX "task_status_created_at_idx" ON "task"("status", "created_at");

-- CreateIndex
CREATE INDEX "task_repo_created_at_idx" ON "task"("repo", "created_at");

-- CreateIndex
CREATE INDEX "task_user_name_created_at_idx" ON "task"("user_name", "created_at");

-- CreateIndex
CREATE INDEX "task_repository_id_created_at_idx" ON "task"("repository_id", "created_at");

CREATE INDEX task_open_idx ON task (created_at) WHERE state <> 'ended';
CREATE INDEX task_awaits_idx ON task (created_at) WHERE awaits IS NOT NULL;
CREATE INDEX task_replayable_idx ON task (created_at) WHERE replayable;
CREATE INDEX task_without_words_idx ON task (id) WHERE words IS NULL;
CREATE INDEX task_words_idx ON task USING gin (array_to_tsvector(string_to_array(words, ' '))) WITH (fastupdate = off);

-- An entry is canonical JSON, so it starts with its time and ends with its type and version.
CREATE FUNCTION ledger_day(document text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substr(document, 8, 10);
CREATE FUNCTION ledger_type(document text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN split_part(document, '"', -4);
CREATE FUNCTION ledger_actor(document text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(document, '"by":{') > 0
            THEN regexp_replace(document, '\\u(0000|d[89a-f][0-9a-f]{2})', '\\u003f', 'g')::json #>> '{data,by,name}' END;

CREATE INDEX ledger_entry_day_idx ON ledger_entry (ledger_day(document), seq);
CREATE INDEX ledger_entry_type_idx ON ledger_entry (ledger_type(document), seq);
CREATE INDEX ledger_entry_actor_idx ON ledger_entry (ledger_actor(document), seq);

ANALYZE task, ledger_entry;
