import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fromRaw, type RawPath } from "../proto/path.js";
import { ByteReader, type Bytes } from "../proto/streams.js";
import { joinRecords } from "./git.js";
import { MAX_POINTER_BYTES, parsePointer, type Pointer } from "./lfs.js";
import type { Mirror } from "./mirror.js";
import { GITLINK, parseListing, type TreeEntry } from "./objects.js";
import { isAttributesFile } from "./stage.js";

// What a tree in a mirror refers to and does not hold: submodules and LFS files.

export interface External {
  submodules: { path: RawPath; commit: string; url: string | undefined }[];
  lfsFiles: { path: RawPath; entry: TreeEntry; pointer: Pointer }[];
  /** From `.lfsconfig`. */
  lfsUrl: string | undefined;
}

export async function readExternal(mirror: Mirror, tree: string): Promise<External> {
  const entries = parseListing(await mirror.git.records(["ls-tree", "-r", "-z", tree]));
  const [modules, lfs] = await Promise.all([
    readSettings(mirror, entries.get(".gitmodules")),
    readSettings(mirror, entries.get(".lfsconfig")),
  ]);
  const urls = new Map(
    [...modules]
      .filter(([key]) => key.endsWith(".path"))
      .map(([key, path]) => [path, modules.get(key.replace(/path$/, "url"))]),
  );
  const decode = (raw: string | undefined): string | undefined => raw && Buffer.from(raw, "latin1").toString();
  return {
    submodules: [...entries]
      .filter(([, { mode }]) => mode === GITLINK)
      .map(([path, { oid }]) => ({ path, commit: oid, url: decode(urls.get(path)) })),
    lfsFiles: await readPointers(mirror, tree, entries),
    lfsUrl: decode(lfs.get("lfs.url") ?? lfs.get("remote.origin.lfsurl")),
  };
}

export async function submodulePaths({ git }: Mirror, tree: string): Promise<string[]> {
  const records = await git.records(["ls-tree", "-r", "-d", "-z", tree]);
  return [...parseListing(records.filter((record) => record.startsWith(GITLINK))).keys()].map(fromRaw);
}

/** Empty for a file that is absent or malformed. */
async function readSettings({ git }: Mirror, file: TreeEntry | undefined): Promise<Map<string, string>> {
  const records = file
    ? await git.records(["config", "--no-includes", "--blob", file.oid, "--list", "-z"]).catch(() => [])
    : [];
  return new Map(records.map((record) => record.split("\n", 2) as [string, string]));
}

async function readPointers(
  mirror: Mirror,
  tree: string,
  entries: Map<RawPath, TreeEntry>,
): Promise<External["lfsFiles"]> {
  const files = [...entries].filter(([, { mode }]) => mode.startsWith("100")).map(([path]) => path);
  if (!files.some(isAttributesFile)) return [];
  const index = join(mirror.folder, `${randomUUID()}.index`);
  const git = mirror.git.with({ GIT_INDEX_FILE: index });
  let attributes: string[];
  try {
    await git.bytes(["read-tree", tree]);
    attributes = await git.records(["check-attr", "--cached", "--stdin", "-z", "filter"], joinRecords(files));
  } finally {
    rmSync(index, { force: true });
  }
  const found: External["lfsFiles"] = [];
  using objects = mirror.bare.objects();
  for (const [at, path] of files.entries()) {
    const entry = attributes[at * 3 + 2] === "lfs" ? entries.get(path) : undefined;
    const pointer = entry && parsePointer(await objects.head(entry.oid, MAX_POINTER_BYTES));
    if (pointer) found.push({ path, entry, pointer });
  }
  return found;
}

/** The blob in which `storeLfsFile` put that content. */
export function storedLfsFile({ folder }: Mirror, { sha256 }: Pointer): string | undefined {
  const note = join(folder, "lfs", sha256);
  return existsSync(note) ? readFileSync(note, "utf8") : undefined;
}

/** Throws unless `content` is what the pointer names. Calls for one mirror must not overlap. */
export async function storeLfsFile({ folder, git }: Mirror, pointer: Pointer, content: Bytes): Promise<string> {
  mkdirSync(join(folder, "lfs"), { recursive: true });
  const spool = join(folder, "lfs", "partial");
  const hash = createHash("sha256");
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of new ByteReader(content).rest(pointer.size + 1)) {
      hash.update(chunk);
      yield chunk;
    }
  }
  try {
    await pipeline(hashed, createWriteStream(spool));
    if (hash.digest("hex") !== pointer.sha256) throw new Error("the server sent other bytes than the pointer names");
    const oid = await git.text(["hash-object", "-w", "--no-filters", "--", spool]);
    writeFileSync(spool, oid);
    renameSync(spool, join(folder, "lfs", pointer.sha256));
    return oid;
  } finally {
    rmSync(spool, { force: true });
  }
}
