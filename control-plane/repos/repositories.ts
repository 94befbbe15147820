import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { BareRepository } from "../../git/bare.js";
import { GitError } from "../../git/git.js";
import { formatPack, type GitObject } from "../../git/objects.js";
import { sha256 } from "../../proto/hash.js";
import { Failure } from "../../proto/status.js";
import type { Bytes } from "../../proto/streams.js";
import type { Db } from "../prisma/database.js";
import { DatabaseBlobs, DiskBlobs, type BlobStore } from "./blobs.js";

type StoreName = "database" | "disk";

const MAX_PACK_BYTES = 4 * 2 ** 30;

/** Packs are the record. Each repository also has a bare copy on this replica's disk, rebuilt from them when absent. */
export class Repositories {
  private readonly stores: Record<StoreName, BlobStore>;
  private readonly cache: string;
  private readonly uploads: string;

  constructor(
    private readonly db: Db,
    home: string,
    private readonly snapshotStore: StoreName,
  ) {
    this.stores = { database: new DatabaseBlobs(db), disk: new DiskBlobs(join(home, "packs")) };
    this.cache = join(home, "cache");
    this.uploads = join(home, "uploads");
    rmSync(this.uploads, { recursive: true, force: true });
    mkdirSync(this.uploads, { recursive: true });
  }

  async knownTrees(repositoryId: string, oids: string[]): Promise<string[]> {
    return (await this.db.tree.findMany({ where: { repositoryId, oid: { in: oids } } })).map(({ oid }) => oid);
  }

  /** The repository, with all of the `trees` in it. */
  async open(repositoryId: string, trees: string[]): Promise<BareRepository> {
    const bare = BareRepository.open(join(this.cache, repositoryId));
    const absent = trees.filter((tree) => !this.isCached(repositoryId, tree));
    if (absent.length === 0) return bare;

    const known = await this.knownTrees(repositoryId, absent);
    const unknown = absent.find((tree) => !known.includes(tree));
    if (unknown) throw new Failure("needs_context", `The tree ${unknown} has not been uploaded to this repository.`);
    for (const pack of await this.db.pack.findMany({ where: { repositoryId } })) {
      if (this.isCached(repositoryId, pack.sha256)) continue;
      await bare.addPack(this.stores[pack.store === "disk" ? "disk" : "database"].get(pack.sha256));
      this.markCached(repositoryId, [pack.sha256]);
    }
    this.markCached(repositoryId, absent);
    return bare;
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

  /** Takes a pack that sealing made, and returns its hash. */
  async addDelta(repositoryId: string, pack: Buffer, tree: string): Promise<string> {
    const digest = sha256(pack);
    const bare = await this.open(repositoryId, []);
    await Promise.all([bare.addPack([pack]), this.keep(repositoryId, digest, "database", [pack])]);
    await this.markComplete(repositoryId, digest, [tree]);
    return digest;
  }

  /** Takes a tree that was made in memory, unless the repository has it already. Returns its id. */
  async addTree(repositoryId: string, { oid, objects }: { oid: string; objects: GitObject[] }): Promise<string> {
    if ((await this.knownTrees(repositoryId, [oid])).length === 0) {
      await this.addDelta(repositoryId, await formatPack(objects), oid);
    }
    return oid;
  }

  private async keep(repositoryId: string, digest: string, store: StoreName, content: Bytes): Promise<void> {
    await this.stores[store].put(digest, content);
    await this.db.pack.createMany({ data: [{ repositoryId, sha256: digest, store }], skipDuplicates: true });
  }

  private async markComplete(repositoryId: string, pack: string, trees: string[]): Promise<void> {
    await this.db.tree.createMany({ data: trees.map((oid) => ({ repositoryId, oid })), skipDuplicates: true });
    this.markCached(repositoryId, [pack, ...trees]);
  }

  private isCached(repositoryId: string, packOrTree: string): boolean {
    return existsSync(join(this.cache, repositoryId, "cached", packOrTree));
  }

  private markCached(repositoryId: string, packsOrTrees: string[]): void {
    const folder = join(this.cache, repositoryId, "cached");
    mkdirSync(folder, { recursive: true });
    for (const name of packsOrTrees) writeFileSync(join(folder, name), "");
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
