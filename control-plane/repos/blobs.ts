import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { ByteReader, readAtMost, type Bytes } from "../../proto/streams.js";
import type { Tx } from "../prisma/database.js";

export type StoreName = "database" | "disk";

/** Immutable bytes under their SHA-256. A blob is whole once `put` returns; a repeated `put` is harmless. */
export interface BlobStore {
  put(sha256: string, content: Bytes): Promise<void>;
  get(sha256: string): AsyncIterable<Buffer>;
  /** 0 if it is absent. */
  size(sha256: string): Promise<number>;
}

export function packsFolder(home: string): string {
  return join(home, "packs");
}

export function blobStores(db: Tx, home: string): Record<StoreName, BlobStore> {
  return { database: new DatabaseBlobs(db), disk: new DiskBlobs(packsFolder(home)) };
}

export function storeOf({ store }: { store: string }): StoreName {
  return store === "disk" ? "disk" : "database";
}

class DiskBlobs implements BlobStore {
  constructor(private readonly folder: string) {}

  async put(sha256: string, content: Bytes): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    const partial = join(this.folder, `${randomUUID()}.partial`);
    try {
      await pipeline(content, createWriteStream(partial, { flush: true }));
      await rename(partial, join(this.folder, sha256));
    } finally {
      await rm(partial, { force: true });
    }
  }

  get(sha256: string): AsyncIterable<Buffer> {
    return createReadStream(join(this.folder, sha256));
  }

  size(sha256: string): Promise<number> {
    return Promise.resolve(statSync(join(this.folder, sha256), { throwIfNoEntry: false })?.size ?? 0);
  }
}

const CHUNK_BYTES = 512 * 1024;

class DatabaseBlobs implements BlobStore {
  constructor(private readonly db: Tx) {}

  async put(sha256: string, content: Bytes): Promise<void> {
    const reader = new ByteReader(content);
    for (let index = 0; !(await reader.atEnd()); index++) {
      const bytes = new Uint8Array(await readAtMost(reader.rest(CHUNK_BYTES), CHUNK_BYTES));
      await this.db.blobChunk.createMany({ data: [{ sha256, index, bytes }], skipDuplicates: true });
    }
  }

  async *get(sha256: string): AsyncGenerator<Buffer> {
    for (let index = 0; ; index++) {
      const chunk = await this.db.blobChunk.findUnique({ where: { sha256_index: { sha256, index } } });
      if (!chunk) return;
      yield Buffer.from(chunk.bytes);
    }
  }

  async size(sha256: string): Promise<number> {
    const [row] = await this.db.$queryRaw<{ size: bigint | null }[]>`
      SELECT sum(octet_length(bytes)) AS size FROM blob_chunk WHERE sha256 = ${sha256}`;
    return Number(row?.size ?? 0);
  }
}
