import { GitError } from "../../git/git.js";
import { SealedDelta } from "../../proto/delta.js";
import { codeOf } from "../../proto/status.js";
import type { Db, Tx } from "../prisma/database.js";
import { blobStores, storeOf } from "../repos/blobs.js";
import { withGrace, type Chore, type Pass } from "./chore.js";
import { removeBlob } from "./files.js";

// A repository's packs build on each other, so its snapshots go together or not at all: only once nobody has used it,
// and none of its tasks has changed, for the whole time. One small pack then takes their place, with the files before
// and after each sealed delta. Its next task uploads a snapshot as a first one would.

const PAGE = 100;

type Pack = Record<"sha256" | "store", string>;

/** Counts repositories. The bytes are those of the packs that go. */
export const snapshots: Chore = async function* (pass) {
  const { db, home, dry, log } = pass;
  const stores = blobStores(db, home);
  for (let after: string | undefined = ""; after !== undefined;) {
    const idle: { id: string }[] = await db.repository.findMany({
      where: { id: { gt: after }, usedAt: { lt: withGrace(pass.before) }, trees: { some: {} } },
      select: { id: true },
      orderBy: { id: "asc" },
      take: PAGE,
    });
    for (const { id } of idle) {
      if ((await pass.needed()).repositories.has(id) || !(await isAtRest(db, id, pass.before))) continue;
      const packs = await db.$queryRaw<Pack[]>`
        SELECT sha256, store FROM pack WHERE repository_id = ${id}
          AND sha256 NOT IN (SELECT pack FROM delta JOIN task ON task.id = task_id WHERE repository_id = ${id})`;
      let bytes = 0;
      for (const pack of packs) bytes += await stores[storeOf(pack)].size(pack.sha256);
      try {
        if (dry || (await trim(pass, id, packs))) yield { count: 1, bytes };
      } catch (error) {
        if (!(error instanceof GitError) && codeOf(error) !== "ENOENT") throw error;
        log.warn({ err: error, repository: id }, "a repository's packs are damaged, and were left as they are");
      }
    }
    after = idle[PAGE - 1]?.id;
  }
};

async function isAtRest(db: Tx, repositoryId: string, before: Date): Promise<boolean> {
  const where = { repositoryId, OR: [{ state: { not: "ended" } }, { updatedAt: { gte: before } }] };
  return (await db.task.findFirst({ where, select: { id: true } })) === null;
}

/** False if the repository came back into use meanwhile. */
async function trim(pass: Pass, repositoryId: string, packs: Pack[]): Promise<boolean> {
  const { db, repositories, before } = pass;
  const kept = await repositories.storeDifferences(repositoryId, deltasOf(db, repositoryId));
  const gone = packs.map(({ sha256 }) => sha256);
  const trimmed = await db.$transaction(async (tx) => {
    // Whoever uses the repository first updates this row, and so either is seen here or waits for the commit.
    const idle = await tx.$executeRaw`
      SELECT FROM repository WHERE id = ${repositoryId} AND used_at < ${withGrace(before)} FOR NO KEY UPDATE`;
    if (idle === 0 || !(await isAtRest(tx, repositoryId, before))) return false;
    await tx.repository.updateMany({ where: { id: repositoryId }, data: { trimmedAt: new Date() } });
    await tx.tree.deleteMany({ where: { repositoryId } });
    await tx.remoteSnapshot.deleteMany({ where: { remoteId: repositoryId } });
    await tx.$executeRaw`DELETE FROM pack WHERE repository_id = ${repositoryId} AND sha256 = ANY(${gone}::text[])`;
    await tx.pack.createMany({ data: [{ repositoryId, sha256: kept, store: "database" }], skipDuplicates: true });
    // While the row is locked, no request can have opened it.
    await repositories.forget(repositoryId);
    return true;
  });
  if (!trimmed) return false;
  for (const sha256 of gone) await removeBlob(pass, sha256);
  return true;
}

async function* deltasOf(db: Db, repositoryId: string): AsyncGenerator<[from: string, to: string]> {
  const rows = await db.delta.findMany({ where: { task: { repositoryId } }, select: { invocationId: true } });
  for (const where of rows) {
    const { document } = await db.delta.findUniqueOrThrow({ where });
    const { snapshot_tree, result_tree } = SealedDelta.parse(JSON.parse(document));
    yield [snapshot_tree, result_tree];
  }
}
