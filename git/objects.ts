import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { deflate, deflateSync } from "node:zlib";
import type { RawPath } from "../proto/path.js";
import { readAtMost } from "../proto/streams.js";
import type { Git } from "./git.js";
import { Resident } from "./resident.js";

export const TREE_MODE = "40000";
export const GITLINK = "160000";

export interface GitObject {
  type: "blob" | "tree";
  content: Buffer;
}

export interface TreeEntry {
  mode: string;
  oid: string;
}

export function objectId({ type, content }: GitObject): string {
  return createHash("sha1")
    .update(`${type} ${String(content.length)}\0`)
    .update(content)
    .digest("hex");
}

/**
 * Handing a small buffer to another thread takes longer than compressing it, and so does clearing zlib's full tables.
 * The result keeps its whole chunk alive, which is 16 KB by default.
 */
async function compress(content: Buffer, level: number): Promise<Buffer> {
  return content.length < 16 * 1024
    ? deflateSync(content, { level, windowBits: 12, memLevel: 4, chunkSize: content.length + 64 })
    : promisify(deflate)(content, { level });
}

export function parseTree(content: Buffer): Map<RawPath, TreeEntry> {
  const entries = new Map<RawPath, TreeEntry>();
  for (let at = 0; at < content.length;) {
    const space = content.indexOf(0x20, at);
    const end = content.indexOf(0, space);
    const mode = content.toString("latin1", at, space).replace(/^0/, "");
    entries.set(content.toString("latin1", space + 1, end), { mode, oid: content.toString("hex", end + 1, end + 21) });
    at = end + 21;
  }
  return entries;
}

/** Reads the records of `ls-tree -z` or of `ls-files -z --stage`. */
export function parseListing(records: string[]): Map<RawPath, TreeEntry> {
  const entries = new Map<RawPath, TreeEntry>();
  for (const record of records) {
    const [, mode, oid, path] = /^(\d+) (?:\w+ )?([0-9a-f]{40})[ \d]*\t(.+)$/s.exec(record) ?? [];
    if (mode && oid && path) entries.set(path, { mode, oid });
  }
  return entries;
}

/** Reads the records of `diff-tree -z --raw`. A side is undefined where the path is absent. */
export function parseDifferences(records: string[]): { path: RawPath; before?: TreeEntry; after?: TreeEntry }[] {
  const side = (mode = "", oid = ""): TreeEntry | undefined => (mode === "000000" ? undefined : { mode, oid });
  return records.flatMap((record, index) => {
    if (index % 2 === 1) return [];
    const [oldMode, newMode, oldOid, newOid] = record.slice(1).split(" ");
    return { path: records[index + 1] ?? "", before: side(oldMode, oldOid), after: side(newMode, newOid) };
  });
}

export function formatTree(entries: Map<RawPath, TreeEntry>): GitObject {
  const sorted = [...entries]
    .map(([name, entry]) => ({ ...entry, name, order: entry.mode === TREE_MODE ? `${name}/` : name }))
    .sort((a, b) => (a.order < b.order ? -1 : 1));
  const parts = sorted.flatMap(({ mode, name, oid }) => [
    Buffer.from(`${mode} ${name}\0`, "latin1"),
    Buffer.from(oid, "hex"),
  ]);
  return { type: "tree", content: Buffer.concat(parts) };
}

/** A version 2 pack with no deltas, which therefore needs no other object to be read. */
export async function formatPack(objects: GitObject[], { level = 1 } = {}): Promise<Buffer> {
  const header = Buffer.from("PACK\0\0\0\x02\0\0\0\0", "latin1");
  header.writeUInt32BE(objects.length, 8);
  const parts: Buffer[] = [header];
  for (const { type, content } of objects) {
    const prefix = [(type === "tree" ? 0x20 : 0x30) | (content.length & 0x0f)];
    for (let size = content.length >>> 4; size > 0; size >>>= 7) prefix.push(size & 0x7f);
    parts.push(Buffer.from(prefix.map((byte, index) => (index < prefix.length - 1 ? byte | 0x80 : byte))));
    parts.push(await compress(content, level));
  }
  const checksum = parts.reduce((hash, part) => hash.update(part), createHash("sha1"));
  return Buffer.concat([...parts, checksum.digest()]);
}

export const PACK_HEADER_BYTES = 12;

export function packedObjects(pack: Buffer): number {
  return pack.length < PACK_HEADER_BYTES ? 0 : pack.readUInt32BE(8);
}

/** Reads many objects through one git process. Calls must not overlap. */
export class ObjectReader implements Disposable {
  private resident: Resident | undefined;
  private prefetched = 0;

  constructor(git: Git, store?: string) {
    this.resident = Resident.borrow(git, ["cat-file", "--batch"], store);
  }

  /** Has git start on these. They must be the next that are read, in this order. */
  prefetch(oids: string[]): void {
    for (const oid of oids) this.resident?.ask(oid);
    this.prefetched += oids.length;
  }

  async *chunks(oid: string): AsyncGenerator<Buffer> {
    const { resident } = this;
    if (!resident) throw new Error("the object reader is closed");
    if (this.prefetched > 0) this.prefetched -= 1;
    else resident.ask(oid);
    const [, , size] = (await resident.output.until(0x0a, 200)).toString().split(" ");
    if (size === undefined) throw new Error(`git object ${oid} is missing`);
    yield* resident.output.chunks(Number(size));
    await resident.output.read(1);
    resident.answered();
  }

  read(oid: string): Promise<Buffer> {
    return readAtMost(this.chunks(oid), Infinity);
  }

  /** The first `limit` bytes, without holding the rest in memory. */
  async head(oid: string, limit: number): Promise<Buffer> {
    const kept: Buffer[] = [];
    let size = 0;
    for await (const chunk of this.chunks(oid)) {
      if (size < limit) kept.push(chunk);
      size += chunk.length;
    }
    return Buffer.concat(kept, Math.min(size, limit));
  }

  async sha256(oid: string): Promise<string> {
    const hash = createHash("sha256");
    for await (const chunk of this.chunks(oid)) hash.update(chunk);
    return hash.digest("hex");
  }

  [Symbol.dispose](): void {
    this.resident?.[Symbol.dispose]();
    this.resident = undefined;
  }
}
