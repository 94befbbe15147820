import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { BareRepository } from "../../git/bare.js";
import { GitError } from "../../git/git.js";
import { formatPack, type GitObject } from "../../git/objects.js";
import type { SealedDelta } from "../../proto/delta.js";
import { sha256 } from "../../proto/hash.js";
import { Failure } from "../../proto/status.js";
import { readAtMost, type Bytes } from "../../proto/streams.js";
import type { Db } from "../prisma/database.js";
import { blobStores, storeOf, type BlobStore, type StoreName } from "./blobs.js";
import { RepositoryCache } from "./cache.js";

const MAX_PACK_BYTES = 4 * 2 ** 30;
/** Far less than the time for which a clean-up spares a repository that was used. */
const NOTE_USE_MS = 600_000;

type Sides = Pick<SealedDelta, "snapshot_tree" | "result_tree">;

export function uploadsFolder(home: string): string {
  return join(home, "uploads");
}

/** Packs are the record. Each repository also has a bare copy on this replica's disk, rebuilt from them when absent. */
export class Repositories {
  readonly cache: RepositoryCache;
  private readonly stores: Record<StoreName, BlobStore>;
  private readonly uploads: string;
  /** When this process last noted each one's use. */
  private readonly noted = new Map<string, number>();

  constructor(
    private readonly db: Db,
    home: string,
    readonly snapshotStore: StoreName,
  ) {
    this.stores = blobStores(db, home);
    this.cache = new RepositoryCache(home);
    this.uploads = uploadsFolder(home);
    rmSync(this.uploads, { recursive: true, force: true });
    mkdirSync(this.uploads, { recursive: true });
  }

  async knownTrees(repositoryId: string, oids: string[]): Promise<string[]> {
    await this.noteUse(repositoryId);
    return (await this.db.tree.findMany({ where: { repositoryId, oid: { in: oids } } })).map(({ oid }) => oid);
  }

  /** The repository, with all of the `trees` in it. */
  async open(repositoryId: string, trees: string[]): Promise<BareRepository> {
    await this.noteUse(repositoryId);
    const absent = trees.filter((tree) => !this.cache.has(repositoryId, tree));
    if (absent.length === 0) return this.cache.open(repositoryId);

    const known = await this.knownTrees(repositoryId, absent);
    const unknown = absent.find((tree) => !known.includes(tree));
    if (unknown) throw await this.lacks(repositoryId, unknown);
    const bare = await this.load(repositoryId);
    this.cache.mark(repositoryId, absent);
    return bare;
  }

  /** The repository, with at least the files in which a sealed delta's trees differ. No clean-up removes those. */
  async openDelta(repositoryId: string, { snapshot_tree, result_tree }: Sides): Promise<BareRepository> {
    return this.open(repositoryId, [snapshot_tree, result_tree]).catch((error: unknown) => {
      if (error instanceof SnapshotRemoved) return this.load(repositoryId);
      throw error;
    });
  }

  /** Undefined if it is over `maxBytes`, so that nobody is shown a part of one. */
  async patch(
    repositoryId: string,
    [from, to]: [string, string],
    { maxBytes, context }: { maxBytes: number; context?: number },
  ): Promise<Buffer | undefined> {
    const bare = await this.open(repositoryId, [from, to]);
    const patch = await readAtMost(bare.patch(from, to, { context }), maxBytes + 1);
    return patch.length > maxBytes ? undefined : patch;
  }

  /** Stores, as a blob that no pack names yet, all that `openDelta` needs for these deltas. Returns its hash. */
  async storeDifferences(repositoryId: string, deltas: AsyncIterable<[from: string, to: string]>): Promise<string> {
    const spool = join(this.uploads, randomUUID());
    try {
      const digest = await spoolTo(spool, (await this.load(repositoryId)).packDifferences(deltas));
      await this.put(digest, "database", createReadStream(spool));
      return digest;
    } finally {
      rmSync(spool, { force: true });
    }
  }

  /** Drops all that this replica remembers of it. */
  async forget(repositoryId: string): Promise<void> {
    this.noted.delete(repositoryId);
    await this.cache.remove(repositoryId);
  }

  /** Takes a caller's pack, which together with the `held` trees must hold all of the `trees`. */
  async addSnapshot(repositoryId: string, pack: Bytes, trees: string[], held: string[]): Promise<void> {
    const bare = await this.open(repositoryId, held);
    const spool = join(this.uploads, randomUUID());
    try {
      const digest = await spoolTo(spool, pack);
      await bare.addPack(createReadStream(spool));
      await this.keep(repositoryId, digest, this.snapshotStore, createReadStream(spool));
      await bare.checkComplete(trees, held);
      await this.markComplete(repositoryId, digest, trees);
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
      throw new Failure("needs_context", `The snapshot's pack is damaged or incomplete: ${error.stderr}`);
    } finally {
      rmSync(spool, { force: true });
    }
  }

  /** Takes the objects that sealing made, and returns the hash of their pack. */
  async addDelta(repositoryId: string, objects: GitObject[], tree: string): Promise<string> {
    const pack = await formatPack(objects);
    const digest = sha256(pack);
    const bare = await this.open(repositoryId, []);
    await Promise.all([bare.addObjects(objects), this.keep(repositoryId, digest, "database", [pack])]);
    await this.markComplete(repositoryId, digest, [tree]);
    return digest;
  }

  /** Takes a tree that was made in memory, unless the repository has it already. Returns its id. */
  async addTree(repositoryId: string, { oid, objects }: { oid: string; objects: GitObject[] }): Promise<string> {
    if ((await this.knownTrees(repositoryId, [oid])).length === 0) {
      await this.addDelta(repositoryId, objects, oid);
    }
    return oid;
  }

  private async load(repositoryId: string): Promise<BareRepository> {
    const bare = this.cache.open(repositoryId);
    for (const pack of await this.db.pack.findMany({ where: { repositoryId } })) {
      if (this.cache.has(repositoryId, pack.sha256)) continue;
      await bare.addPack(this.stores[storeOf(pack)].get(pack.sha256));
      this.cache.mark(repositoryId, [pack.sha256]);
    }
    return bare;
  }

  /** It waits for a clean-up that holds the row, and keeps the next one away. */
  private async noteUse(repositoryId: string): Promise<void> {
    const now = Date.now();
    if (now - (this.noted.get(repositoryId) ?? 0) < NOTE_USE_MS) return;
    const [row] = await this.db.$queryRaw<{ trimmedAt: Date | null }[]>`
      UPDATE repository SET used_at = now() WHERE id = ${repositoryId} RETURNING trimmed_at AS "trimmedAt"`;
    if (row) this.cache.use(repositoryId, row.trimmedAt);
    this.noted.set(repositoryId, now);
  }

  private async lacks(repositoryId: string, tree: string): Promise<Failure> {
    const trimmedAt = (await this.db.repository.findUnique({ where: { id: repositoryId } }))?.trimmedAt;
    return trimmedAt
      ? new SnapshotRemoved(tree, trimmedAt)
      : new Failure("needs_context", `The tree ${tree} has not been uploaded to this repository.`);
  }

  private async put(digest: string, store: StoreName, content: Bytes): Promise<void> {
    await this.db.$executeRaw`
      INSERT INTO blob_write (sha256, at) VALUES (${digest}, now()) ON CONFLICT (sha256) DO UPDATE SET at = now()`;
    await this.stores[store].put(digest, content);
  }

  private async keep(repositoryId: string, digest: string, store: StoreName, content: Bytes): Promise<void> {
    await this.put(digest, store, content);
    await this.db.pack.createMany({ data: [{ repositoryId, sha256: digest, store }], skipDuplicates: true });
  }

  private async markComplete(repositoryId: string, pack: string, trees: string[]): Promise<void> {
    await this.db.tree.createMany({ data: trees.map((oid) => ({ repositoryId, oid })), skipDuplicates: true });
    this.cache.mark(repositoryId, [pack, ...trees]);
  }
}

class SnapshotRemoved extends Failure {
  constructor(tree: string, at: Date) {
    super(
      "needs_context",
      `The server no longer has the tree ${tree}: a clean-up removed this repository's snapshots on ${at.toISOString().slice(0, 10)}. Diffs and receipts were kept.\nNext: run a new task, or take the change with countersign diff ID --binary | git apply`,
    );
  }
}

/** Returns the content's SHA-256. */
async function spoolTo(path: string, content: Bytes): Promise<string> {
  const hash = createHash("sha256");
  async function* measured(): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of content) {
      size += chunk.length;
      if (size > MAX_PACK_BYTES) throw new Failure("needs_context", "The snapshot is over the limit of 4 GiB, packed.");
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(measured, createWriteStream(path));
  return hash.digest("hex");
}
