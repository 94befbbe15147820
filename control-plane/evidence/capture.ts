import { GITLINK } from "../../git/objects.js";
import { MAX_CHANGED_FILES, MAX_CHANGED_FOLDERS, MAX_FOLDER_DEPTH } from "../../proto/delta.js";
import type { RawPath } from "../../proto/path.js";
import { Failure, messageOf } from "../../proto/status.js";
import { ByteReader, type Bytes } from "../../proto/streams.js";
import { count } from "../../proto/text.js";

// A capture is what a sandbox says it changed, and none of it is trusted. Its form:
//   the line `countersign-capture 1`
//   `git diff-index --raw -z`, then one more NUL
//   `git cat-file --batch` of each new file or link, in the same order
// Only paths, new modes and contents are read from it. Every hash is computed afresh.

export interface CapturedChange {
  path: RawPath;
  /** Null for a deletion. */
  mode: string | null;
  content: Buffer;
}

const HEADER = "countersign-capture 1";

export async function parseCapture(source: Bytes, maxMb: number): Promise<CapturedChange[]> {
  const reader = new ByteReader(source);
  const field = async (delimiter: number, limit: number): Promise<string> =>
    (await reader.until(delimiter, limit)).toString("latin1");
  const tooLarge = (limit: string): Failure =>
    new Failure(
      "sandbox_unavailable",
      `The worker's change is over the limit of ${limit}, so it was not sealed. Is build output missing from .gitignore?`,
    );
  try {
    if ((await field(0x0a, 64)) !== HEADER) throw new Error("its header is wrong");
    const changes = new Map<RawPath, CapturedChange>();
    const folders = new Set<RawPath>();
    for (let record = await field(0, 128); record; record = await field(0, 128)) {
      const mode = /^:\d{6} (\d{6}) /.exec(record)?.[1];
      const path = await field(0, 8192);
      if (mode === undefined || changes.has(path)) throw new Error("a record is wrong or repeated");
      changes.set(path, { path, mode: mode === "000000" ? null : mode, content: Buffer.alloc(0) });
      if (changes.size > MAX_CHANGED_FILES) throw tooLarge(count(MAX_CHANGED_FILES, "file"));
      const names = path.split("/").slice(0, -1);
      if (names.length > MAX_FOLDER_DEPTH) throw tooLarge(`${count(MAX_FOLDER_DEPTH, "folder")} in a path`);
      for (; names.length > 0 && !folders.has(names.join("/")); names.pop()) folders.add(names.join("/"));
      if (folders.size > MAX_CHANGED_FOLDERS) throw tooLarge(count(MAX_CHANGED_FOLDERS, "folder"));
    }

    let total = 0;
    for (const change of changes.values()) {
      if (change.mode === null || change.mode === GITLINK) continue;
      const size = /^\w+ blob (\d{1,15})$/.exec(await field(0x0a, 128))?.[1];
      if (size === undefined) throw new Error("a file's size is missing");
      total += Number(size);
      if (total > maxMb * 2 ** 20) throw tooLarge(`${String(maxMb)} MB (sandbox.delta_mb)`);
      change.content = await reader.read(Number(size));
      await field(0x0a, 0);
    }
    if (!(await reader.atEnd())) throw new Error("it goes on past its end");
    return [...changes.values()];
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(
      "sandbox_unavailable",
      `The sandbox's account of its changes cannot be read: ${messageOf(error)}.`,
    );
  }
}
