-- AlterTable
ALTER TABLE "principal" ADD COLUMN     "disabled_at" TIMESTAMPTZ(3),
ADD COLUMN     "drained_at" TIMESTAMPTZ(3),
ADD COLUMN     "service" BOOLEAN NOT NULL DEFAULT false,
ADD COLUMN     "subject" TEXT;

-- AlterTable
ALTER TABLE "task" ADD COLUMN     "other_repos" TEXT[] DEFAULT ARRAY[]::TEXT[],
ADD COLUMN     "repo" TEXT;

-- AlterTable
ALTER TABLE "token" ADD COLUMN     "expires_at" TIMESTAMPTZ(3),
ADD COLUMN     "label" TEXT,
ADD COLUMN     "nats_key" TEXT,
ADD COLUMN     "parent" TEXT,
ADD COLUMN     "repositories" TEXT[] DEFAULT ARRAY[]::TEXT[],
ADD COLUMN     "revoked_at" TIMESTAMPTZ(3),
ADD COLUMN     "scope" TEXT,
ADD COLUMN     "use" TEXT NOT NULL DEFAULT 'api',
ADD COLUMN     "used_at" TIMESTAMPTZ(3);

-- CreateTable
CREATE TABLE "role_grant" (
    "principal_id" TEXT NOT NULL,
    "repository" TEXT NOT NULL,
    "source" TEXT NOT NULL,
    "role" TEXT NOT NULL,

    CONSTRAINT "role_grant_pkey" PRIMARY KEY ("principal_id","repository","source")
);

-- CreateIndex
CREATE UNIQUE INDEX "principal_subject_key" ON "principal"("subject");

-- CreateIndex
CREATE INDEX "token_principal_id_idx" ON "token"("principal_id");

-- CreateIndex
CREATE INDEX "token_parent_idx" ON "token"("parent");

-- AddForeignKey
ALTER TABLE "role_grant" ADD CONSTRAINT "role_grant_principal_id_fkey" FOREIGN KEY ("principal_id") REFERENCES "principal"("id") ON DELETE RESTRICT ON UPDATE CASCADE;

-- Each holder of a token keeps all that it could do.
INSERT INTO role_grant (principal_id, repository, source, role)
SELECT id, '*', 'admin', CASE WHEN admin THEN 'admin' ELSE 'approver' END FROM principal WHERE kind <> 'runner';
ALTER TABLE "principal" DROP COLUMN "admin";

UPDATE task SET (repo, other_repos) = (
  SELECT regexp_replace(d->>'repository_name', '^.*/', ''),
         ARRAY(SELECT DISTINCT regexp_replace(name #>> '{}', '^.*/', '')
               FROM jsonb_path_query(d, '$.fanout.subtasks[*].repository.name') AS name)
  FROM (SELECT regexp_replace(document, '\\u(0000|d[89a-f][0-9a-f]{2})', '\\u003f', 'g')::jsonb AS d) parsed);
ALTER TABLE "task" ALTER COLUMN "repo" SET NOT NULL;
