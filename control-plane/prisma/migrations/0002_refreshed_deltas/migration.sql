-- DropForeignKey
ALTER TABLE "delta" DROP CONSTRAINT "delta_invocation_id_fkey";
