-- AlterTable
ALTER TABLE "repository" ADD COLUMN     "trimmed_at" TIMESTAMPTZ(3),
ADD COLUMN     "used_at" TIMESTAMPTZ(3) NOT NULL DEFAULT CURRENT_TIMESTAMP;

-- CreateTable
CREATE TABLE "blob_write" (
    "sha256" TEXT NOT NULL,
    "at" TIMESTAMPTZ(3) NOT NULL,

    CONSTRAINT "blob_write_pkey" PRIMARY KEY ("sha256")
);

-- CreateIndex
CREATE INDEX "pack_sha256_idx" ON "pack"("sha256");

-- A manifest still cannot be edited. Once its invocation has ended, a clean-up may remove it.
DROP TRIGGER immutable ON "invocation";
CREATE TRIGGER immutable BEFORE UPDATE OF "manifest" ON "invocation" FOR EACH ROW
WHEN (NEW.manifest <> '{"version":1,"removed":true}' OR OLD.state IN ('queued', 'leased'))
EXECUTE FUNCTION refuse_change();
