import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { sha256 } from "../proto/hash.js";
import type { Checkout } from "./checkout.js";
import { objectId } from "./objects.js";

// Git LFS's formats. Its program never runs, so nothing is downloaded or stored, and .lfsconfig has no effect.

export interface Pointer {
  sha256: string;
  size: number;
}

/** A pathspec for the files that LFS tracks. */
export const LFS_FILES = ":(attr:filter=lfs)";
export const MAX_POINTER_BYTES = 1024;

const FIRST_LINE = "version https://git-lfs.github.com/spec/v1";

export function resemblesPointer(content: Buffer): boolean {
  return content.length < MAX_POINTER_BYTES && content.toString("latin1").startsWith(FIRST_LINE);
}

/** Undefined for a pointer with extensions too, since only their programs can read its content. */
export function parsePointer(content: Buffer): Pointer | undefined {
  if (!resemblesPointer(content)) return undefined;
  const rest = content.toString("latin1", FIRST_LINE.length);
  const [, digest, size] = /^\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d{1,15})\s*$/.exec(rest) ?? [];
  return digest ? { sha256: digest, size: Number(size) } : undefined;
}

export function formatPointer({ sha256: digest, size }: Pointer): Buffer {
  return Buffer.from(`${FIRST_LINE}\noid sha256:${digest}\nsize ${String(size)}\n`);
}

/** The git id of the pointer to `content`. */
export function pointerId(content: Buffer): string {
  return objectId({ type: "blob", content: formatPointer({ sha256: sha256(content), size: content.length }) });
}

/** Where the local LFS store would keep the content. */
export function storedAt({ commonDirectory, config }: Checkout, { sha256: digest }: Pointer): string {
  const store = resolve(commonDirectory, config.get("lfs.storage") ?? "lfs");
  return join(store, "objects", digest.slice(0, 2), digest.slice(2, 4), digest);
}

export function hasSize(location: string | Buffer, size: number): boolean {
  const stats = statSync(location, { throwIfNoEntry: false });
  return stats !== undefined && stats.isFile() && stats.size === size;
}

/** A file's content, with its SHA-256 once it has all been read. */
export function readHashing(location: string | Buffer): { chunks: AsyncGenerator<Buffer>; digest: () => string } {
  const hash = createHash("sha256");
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const chunk of createReadStream(location, { highWaterMark: 2 ** 20 }) as AsyncIterable<Buffer>) {
      hash.update(chunk);
      yield chunk;
    }
  }
  return { chunks: chunks(), digest: () => hash.digest("hex") };
}
