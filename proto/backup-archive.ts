import { createHash, type Hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import tar from "tar-stream";
import * as z from "zod";
import { BACKUP_VERSION, BackupManifest, BackupRows, BackupSeal } from "./backup.js";
import { parseJson } from "./json.js";
import { Failure, messageOf } from "./status.js";
import { ByteReader, readWithin, type Bytes } from "./streams.js";
import { clip } from "./text.js";

// A backup is a gzipped tar: the manifest, then rows and packs, then a checksum of all that. See docs/backup.md.

const MANIFEST = "manifest.json";
const SEAL = "checksum.json";
const ROWS = /^tables\/([^/]+)\/\d+\.json$/;
const PACK = /^packs\/([0-9a-f]{64})$/;
const MAX_DOCUMENT_BYTES = 400 * 2 ** 20;

export type Part =
  | { type: "manifest"; manifest: BackupManifest }
  | { type: "rows"; table: string; rows: BackupRows }
  | { type: "pack"; sha256: string; size: number; content: Bytes };

interface Entry {
  name: string;
  size: number;
  content: Bytes;
}

/** `fill` gives the parts in order, and each waits for room in `destination`. */
export async function writeArchive(
  destination: NodeJS.WritableStream,
  fill: (add: (part: Part) => Promise<void>) => Promise<void>,
): Promise<void> {
  const archive = tar.pack();
  const hash = createHash("sha256");
  const sent = pipeline(archive as AsyncIterable<Buffer>, createGzip({ level: 1 }), destination);
  // A reader that leaves must not leave `fill` waiting for room.
  sent.catch((error: unknown) => {
    archive.destroy(error as Error);
  });
  const put = (entry: Entry): Promise<void> =>
    new Promise((resolve, reject) => {
      const sink = archive.entry({ name: entry.name, size: entry.size, mode: 0o600 }, (error) => {
        if (error) reject(error);
        else resolve();
      });
      const source = Readable.from(hashed(hash, entry), { objectMode: false }).on("error", reject);
      sink.on("error", reject).on("close", () => source.destroy());
      source.pipe(sink as unknown as NodeJS.WritableStream);
    });
  try {
    let parts = 0;
    await fill((part) => put(entryOf(part, parts++)));
    await put(jsonEntry(SEAL, { version: BACKUP_VERSION, sha256: hash.copy().digest("hex") }));
    archive.finalize();
  } catch (error) {
    archive.destroy(error as Error);
    throw error;
  }
  await sent;
}

function entryOf(part: Part, number: number): Entry {
  if (part.type === "manifest") return jsonEntry(MANIFEST, part.manifest);
  if (part.type === "pack") return { ...part, name: `packs/${part.sha256}` };
  return jsonEntry(`tables/${encodeURIComponent(part.table)}/${String(number)}.json`, part.rows);
}

function jsonEntry(name: string, value: unknown): Entry {
  const bytes = Buffer.from(JSON.stringify(value));
  return { name, size: bytes.length, content: [bytes] };
}

async function* hashed(hash: Hash, { name, size, content }: Entry): AsyncGenerator<Buffer> {
  hash.update(`${name}\n${String(size)}\n`);
  for await (const chunk of content) {
    hash.update(chunk);
    yield chunk;
  }
}

export function damaged(file: string, cause: string): Failure {
  return new Failure(
    "needs_context",
    `${file} is damaged, cut short or no backup: ${clip(cause, 300)}. Nothing was changed.\nNext: use another copy, or make a new one with countersign admin backup`,
  );
}

/**
 * Returns its checksum, which must be any that an `earlier` reading gave. Nothing that it yields is sound until then.
 * A pack's content must be read before the next part is.
 */
export async function* readArchive(file: string, earlier?: string): AsyncGenerator<Part, string> {
  const archive = tar.extract();
  const hash = createHash("sha256");
  const read = pipeline(createReadStream(file), createGunzip(), archive as unknown as NodeJS.WritableStream);
  read.catch(() => undefined);
  let begun = false;
  let checksum: string | undefined;
  try {
    for await (const source of archive) {
      const { name, size, type } = source.header;
      const expected = hash.copy().digest("hex");
      const content = hashed(hash, { name, size, content: source as AsyncIterable<Buffer> });
      const [pack, table] = [PACK.exec(name)?.[1], ROWS.exec(name)?.[1]];
      const inOrder = type === "file" && checksum === undefined && begun !== (name === MANIFEST);
      begun = true;
      if (inOrder && pack) {
        yield { type: "pack", sha256: pack, size, content };
      } else if (inOrder && table) {
        yield { type: "rows", table: decodeURIComponent(table), rows: parse(BackupRows, await json(content), name) };
      } else if (inOrder && name === MANIFEST) {
        yield { type: "manifest", manifest: parseManifest(file, await json(content)) };
      } else if (inOrder && name === SEAL) {
        checksum = parse(BackupSeal, await json(content), name).sha256;
        if (checksum !== expected) throw new Error("its checksum does not match");
      } else {
        throw new Error(`it has an entry that does not belong, ${name}`);
      }
    }
    await read;
    if (checksum === undefined) throw new Error("it ends before its checksum");
    if (checksum !== (earlier ?? checksum)) throw new Error("it changed while it was read");
    return checksum;
  } catch (error) {
    throw error instanceof Failure ? error : damaged(file, messageOf(error));
  } finally {
    archive.destroy();
  }
}

async function json(content: Bytes): Promise<unknown> {
  const bytes = await readWithin(content, MAX_DOCUMENT_BYTES, (over) => new Error(`a document in it is ${over}`));
  return parseJson(bytes.toString());
}

function parse<T extends z.ZodType>(schema: T, value: unknown, name: string): z.output<T> {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new Error(`${name} is malformed`);
  return parsed.data;
}

function parseManifest(file: string, value: unknown): BackupManifest {
  const { version, release } = parse(z.object({ version: z.int(), release: z.string() }), value, MANIFEST);
  if (version > BACKUP_VERSION) throw tooNew(file, release, `format ${String(version)}`);
  return parse(BackupManifest, value, MANIFEST);
}

export function tooNew(file: string, release: string, what: string): Failure {
  return new Failure(
    "needs_context",
    `${file} is from a later release (${clip(release, 100)}), and this one lacks its ${what}. Nothing was changed.\nNext: upgrade Countersign, and restore again`,
  );
}

export interface Contents {
  manifest: BackupManifest;
  checksum: string;
  /** By table. */
  rows: Map<string, number>;
  packs: number;
}

/** Reads all of a backup, and throws unless it is whole. */
export async function checkArchive(file: string): Promise<Contents> {
  const parts = readArchive(file);
  const rows = new Map<string, number>();
  let manifest: BackupManifest | undefined;
  for (let packs = 0; ;) {
    const { done, value } = await parts.next();
    if (done) return { manifest: BackupManifest.parse(manifest), checksum: value, rows, packs };
    if (value.type === "manifest") manifest = value.manifest;
    else if (value.type === "rows") rows.set(value.table, (rows.get(value.table) ?? 0) + value.rows.length);
    else {
      await new ByteReader(value.content).drain().catch((error: unknown) => parts.throw(error));
      packs += 1;
    }
  }
}
