import { existsSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { Sha256 } from "../../proto/hash.js";
import { blobStores, packsFolder } from "../repos/blobs.js";
import { uploadsFolder } from "../repos/repositories.js";
import { withGrace, type Batch, type Chore, type Pass } from "./chore.js";

// The chores that remove blobs, and this replica's own files.

const PAGE = 500;

export const caches: Chore = async function* ({ repositories: { cache }, before, dry }) {
  const since = withGrace(before);
  for (const id of cache.list().filter((each) => cache.isIdle(each, since))) {
    const bytes = await sizeOf(cache.pathOf(id));
    if (!cache.isIdle(id, since)) continue;
    if (!dry) await cache.remove(id);
    yield { count: 1, bytes };
  }
};

/** What an interrupted upload left: a file in part, or a blob that no pack names. */
export const orphans: Chore = async function* (pass) {
  const { db, home, dry } = pass;
  const since = withGrace(pass.before);
  const isBlob = (name: string): boolean => Sha256.safeParse(name).success;
  const [packs, uploads] = [packsFolder(home), uploadsFolder(home)];
  const stored = await namesIn(packs);
  for (const path of [
    ...stored.filter((name) => name.endsWith(".partial")).map((name) => join(packs, name)),
    ...(await namesIn(uploads)).map((name) => join(uploads, name)),
  ]) {
    const stats = await lstat(path).catch(() => undefined);
    if (!stats || stats.mtime >= since) continue;
    if (!dry) await rm(path, { recursive: true, force: true });
    yield { count: 1, bytes: stats.size };
  }

  // A home that has moved to PostgreSQL still holds its embedded database's packs, which are not this one's to judge.
  const onDisk = pass.repositories.snapshotStore === "disk" ? stored.filter(isBlob) : [];
  while (onDisk.length > 0) {
    const unnamed = await db.$queryRaw<{ name: string }[]>`
      SELECT name FROM unnest(${onDisk.splice(-PAGE)}::text[]) AS name
      WHERE NOT EXISTS (SELECT FROM pack WHERE sha256 = name)`;
    for (const { name } of unnamed) yield await removeBlob(pass, name);
  }
  for (let after: string | undefined = ""; after !== undefined;) {
    const unnamed: { sha256: string }[] = await db.$queryRaw`
      SELECT sha256 FROM blob_chunk it WHERE index = 0 AND sha256 > ${after}
        AND NOT EXISTS (SELECT FROM pack WHERE sha256 = it.sha256) ORDER BY sha256 LIMIT ${PAGE}`;
    for (const { sha256 } of unnamed) yield await removeBlob(pass, sha256);
    after = unnamed[PAGE - 1]?.sha256;
  }
};

/** Unless a pack names it or it was lately written. A writer waits on its row in `blob_write`, and then writes it anew. */
export function removeBlob({ db, home, dry, repositories }: Pass, sha256: string): Promise<Batch> {
  return db.$transaction(async (tx) => {
    const [write] = dry
      ? await tx.blobWrite.findMany({ where: { sha256 } })
      : await tx.$queryRaw<{ at: Date }[]>`
          INSERT INTO blob_write (sha256, at) VALUES (${sha256}, 'epoch')
          ON CONFLICT (sha256) DO UPDATE SET at = blob_write.at RETURNING at`;
    const isRecent = write !== undefined && write.at >= withGrace(new Date());
    if (isRecent || (await tx.pack.count({ where: { sha256 } })) > 0) return { count: 0, bytes: 0 };
    const { database, disk } = blobStores(tx, home);
    const usesDisk = repositories.snapshotStore === "disk";
    const bytes = (await database.size(sha256)) + (usesDisk ? await disk.size(sha256) : 0);
    if (!dry) {
      await tx.blobChunk.deleteMany({ where: { sha256 } });
      await tx.blobWrite.deleteMany({ where: { sha256 } });
      if (usesDisk) await rm(join(packsFolder(home), sha256), { force: true });
    }
    return { count: 1, bytes };
  });
}

async function namesIn(folder: string): Promise<string[]> {
  return existsSync(folder) ? readdir(folder) : [];
}

/** A file that goes meanwhile counts for nothing. */
export async function sizeOf(path: string): Promise<number> {
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  let bytes = 0;
  for (const name of await readdir(path).catch(() => [])) bytes += await sizeOf(join(path, name));
  return bytes;
}
