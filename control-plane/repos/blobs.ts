import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { ByteReader, readAtMost, type Bytes } from "../../proto/streams.js";
import type { Db } from "../prisma/database.js";

/** Immutable bytes under their SHA-256. A blob is whole once `put` returns; a repeated `put` is harmless. */
export interface BlobStore {
  put(sha256: string, content: Bytes): Promise<void>;
  get(sha256: string): AsyncIterable<Buffer>;
}

export class DiskBlobs implements BlobStore {
  constructor(private readonly folder: string) {}

  async put(sha256: string, content: Bytes): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    const partial = join(this.folder, `${randomUUID()}.partial`);
    await pipeline(content, createWriteStream(partial, { flush: true }));
    await rename(partial, join(this.folder, sha256));
  }

  get(sha256: string): AsyncIterable<Buffer> {
    return createReadStream(join(this.folder, sha256));
  }
}

const CHUNK_BYTES = 512 * 1024;

export class DatabaseBlobs implements BlobStore {
  constructor(private readonly db: Db) {}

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
}
