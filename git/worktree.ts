import fs, { type Stats } from "node:fs";
import { posix } from "node:path";
import { sha256 } from "../proto/hash.js";
import { fromRaw, type RawPath } from "../proto/path.js";
import { messageOf } from "../proto/status.js";

// Reads and writes single files of a checkout, by their exact bytes, and never through a symbolic link.

export interface DiskFile {
  link: boolean;
  /** Permission bits. */
  mode: number;
  /** A link's content is its target. */
  content: Buffer;
}

export interface Write {
  path: RawPath;
  /** Null deletes. */
  file: DiskFile | null;
}

export function locate(root: string, path: RawPath): Buffer {
  return Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, "latin1")]);
}

/** `a`, then `a/b`, for `a/b/c`. */
function parentsOf(path: RawPath): RawPath[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** The first part of `path` that is not a real folder: the path itself, or something in its way. */
export function firstNonFolder(root: string, path: RawPath): { path: RawPath; stats?: Stats } | undefined {
  for (const part of [...parentsOf(path), path]) {
    const stats = fs.lstatSync(locate(root, part), { throwIfNoEntry: false });
    if (!stats?.isDirectory()) return { path: part, stats };
  }
  return undefined;
}

export function readFile(root: string, path: RawPath): DiskFile | null {
  const found = firstNonFolder(root, path);
  if (found?.path !== path || !found.stats) return null;
  const location = locate(root, path);
  if (found.stats.isSymbolicLink()) return { link: true, mode: 0, content: fs.readlinkSync(location, "buffer") };
  return found.stats.isFile()
    ? { link: false, mode: found.stats.mode & 0o777, content: fs.readFileSync(location) }
    : null;
}

/** Everything under `folder` that is not itself a folder. */
export function filesUnder(root: string, folder: RawPath): RawPath[] {
  return fs.readdirSync(locate(root, folder), "latin1").flatMap((name) => {
    const path = `${folder}/${name}`;
    return fs.lstatSync(locate(root, path)).isDirectory() ? filesUnder(root, path) : [path];
  });
}

/** Whether the disk spells the last name in `path` just so. One that ignores case also finds it by other spellings. */
export function isListed(root: string, path: RawPath): boolean {
  return fs.readdirSync(locate(root, posix.dirname(path)), "latin1").includes(posix.basename(path));
}

/** A file may take a folder's place, or a folder a file's. */
export function deletionsFirst(writes: Write[]): Write[] {
  return writes.toSorted((a, b) => Number(Boolean(a.file)) - Number(Boolean(b.file)));
}

/** Each file is replaced atomically. */
export function writeAll(root: string, writes: Write[]): void {
  for (const { path, file } of deletionsFirst(writes)) {
    try {
      if (file) write(root, path, file);
      else remove(root, path);
    } catch (error) {
      // Node's own message would name the temporary file.
      throw new Error(`${fromRaw(path)}: ${messageOf(error).replace(/, \w+ '.*/s, "")}`, { cause: error });
    }
  }
}

function remove(root: string, path: RawPath): void {
  if (!isFile(root, path)) throw new Error("it is no longer there");
  fs.unlinkSync(locate(root, path));
  removeEmptyParents(root, path);
}

/** Removes what an interrupted write of `path` can leave beside it. */
export function removeLeftovers(root: string, path: RawPath): void {
  const temporary = temporaryFor(path);
  if (isFile(root, temporary)) fs.unlinkSync(locate(root, temporary));
  removeEmptyParents(root, path);
}

/** A link counts. */
export function isFile(root: string, path: RawPath): boolean {
  const found = firstNonFolder(root, path);
  return found?.path === path && found.stats !== undefined;
}

/** Named for its file, so that a rollback can find it. */
function temporaryFor(path: RawPath): RawPath {
  return posix.join(posix.dirname(path), `.countersign-${sha256(path).slice(0, 16)}`);
}

function write(root: string, path: RawPath, { link, mode, content }: DiskFile): void {
  const found = firstNonFolder(root, path);
  if (found?.stats && found.path !== path) throw new Error(`${found.path} is not a folder`);
  if (!found) removeEmptyFolders(root, path);
  fs.mkdirSync(locate(root, posix.dirname(path)), { recursive: true });

  const temporary = locate(root, temporaryFor(path));
  if (link) {
    fs.symlinkSync(content, temporary);
  } else {
    fs.writeFileSync(temporary, content, { flag: "wx", mode: 0o600, flush: true });
    fs.chmodSync(temporary, mode);
  }
  fs.renameSync(temporary, locate(root, path));
}

/** Fails on reaching a file. */
function removeEmptyFolders(root: string, folder: RawPath): void {
  if (filesUnder(root, folder).length > 0) throw new Error(`${folder} is a folder that holds files`);
  fs.rmSync(locate(root, folder), { recursive: true });
}

function removeEmptyParents(root: string, path: RawPath): void {
  for (const parent of parentsOf(path).reverse()) {
    if (firstNonFolder(root, parent)) continue;
    const location = locate(root, parent);
    // Like git, spare the folder that the user's shell is in.
    if (location.toString() === process.cwd() || fs.readdirSync(location).length > 0) return;
    fs.rmdirSync(location);
  }
}
