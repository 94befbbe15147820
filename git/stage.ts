import { createReadStream, existsSync, lstatSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fromRaw, type RawPath } from "../proto/path.js";
import { Failure } from "../proto/status.js";
import { isEnabled, type Checkout } from "./checkout.js";
import { clean, filterOf, readAttributes, type Attributes } from "./convert.js";
import { GitError, joinRecords } from "./git.js";
import { formatPointer, LFS_FILES, MAX_POINTER_BYTES, resemblesPointer } from "./lfs.js";
import type { Memo } from "./memo.js";
import { GITLINK, parseListing, type TreeEntry } from "./objects.js";
import type { Scratch } from "./scratch.js";
import { looksLikeSecret } from "./secrets.js";
import { isFile, locate } from "./worktree.js";

/** A path at which a sandbox does not get what the checkout holds or points to. */
export interface HeldBack {
  path: string;
  reason:
    | "secret"
    | "filtered"
    | "flagged"
    | "nested_repository"
    | "in_submodule"
    | "submodule_absent"
    | "lfs_absent"
    | "lfs_over_limit";
}

export interface Staged {
  heldBack: HeldBack[];
  untracked: RawPath[];
  /** Files that were read from disk, and would be slow to send again. */
  large: RawPath[];
  submodules: RawPath[];
  /** False only if it certainly does not. */
  usesLfs: boolean;
}

const LARGE_BYTES = 2 ** 20;

export const isAttributesFile = (path: RawPath): boolean => /(^|\/)\.gitattributes$/.test(path);

/** Brings a scratch index up to the checkout as it stands, and says what it left out. */
export async function stageCheckout(scratch: Scratch, memo: Memo, { trackedOnly = false } = {}): Promise<Staged> {
  const { git, checkout } = scratch;
  const { root } = checkout;
  // Not `git add`, which looks inside submodules and runs their filters.
  const listed = git
    .bytes(["ls-files", "-z", "-v", "--stage", "--cached", "--others", "--exclude-standard"])
    .then((bytes) => `\0${bytes.toString("latin1")}`);
  const [listing, differences, lfsFiles] = await Promise.all([
    listed,
    git.records(["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"]),
    lfsFilesOf(scratch, listed),
  ]);
  // `?` is untracked, `M` unmerged, `S` skip-worktree, and lower case assume-unchanged. Nearly all are plain `H` files,
  // and splitting those out would take longer than git did to list them.
  const unusual = listing.match(/(?<=\0)(?!H 1[02]0)[^\0]+/g) ?? [];
  const tagged = (tags: RegExp, lines: string[] = unusual): string[] =>
    lines.filter((line) => tags.test(line)).map((line) => line.slice(2));
  const indexed = (tags: RegExp, lines?: string[]): Map<RawPath, TreeEntry> => parseListing(tagged(tags, lines));
  const [untracked, unmerged, submodules] = [tagged(/^\?/), indexed(/^M/), indexed(/^[^?] 160000/)];
  const edited = new Set<RawPath>();
  const deleted = new Set<RawPath>();
  for (let index = 0; index < differences.length; index += 2) {
    const [status, path = ""] = differences.slice(index, index + 2);
    const gone = unmerged.has(path) ? !isFile(root, path) : status === "D";
    (gone ? deleted : edited).add(path);
  }

  const skipped = [...indexed(/^[Sa-z]/).keys()];
  const flagged = skipped.filter((path) => isFile(root, path));
  const heldBack = flagged.map((path): HeldBack => ({ path: fromRaw(path), reason: "flagged" }));
  const changed = [...edited];
  for (const path of trackedOnly ? [] : untracked) {
    if (path.endsWith("/")) heldBack.push({ path: fromRaw(path), reason: "nested_repository" });
    else if (looksLikeSecret(path, locate(root, path))) heldBack.push({ path: fromRaw(path), reason: "secret" });
    else changed.push(path);
  }

  const attributes = await readAttributes(git, checkout.filters.size + lfsFiles.length > 0 ? changed : []);
  const unfiltered = await lostTheirFilter(scratch, changed, deleted, attributes);
  const index = attributes.size > 0 ? indexed(/^[^?]/, listing.split("\0")) : new Map<RawPath, TreeEntry>();
  const plain: RawPath[] = [];
  const converted: string[] = [];
  for (const path of changed) {
    const entry = unfiltered.has(path)
      ? "unreadable"
      : await storedForm(scratch, memo, path, attributes.get(path), index.get(path));
    if (entry === "plain") plain.push(path);
    else if (entry !== "unreadable") converted.push(`${entry.mode} ${entry.oid}\t${path}`);
    else if (unmerged.has(path)) throw unresolved(path);
    // With no filter to clean it, a file would go in as it is on disk, which may be a decrypted secret.
    else heldBack.push({ path: fromRaw(path), reason: "filtered" });
  }
  for (const [path, { mode }] of unmerged) if (mode === GITLINK) throw unresolved(path);

  const update = async (flags: string[], records: string[]): Promise<void> => {
    if (records.length > 0) await git.bytes(["update-index", "-z", ...flags], joinRecords(records));
  };
  await update(["--force-remove", "--stdin"], [...deleted]);
  await update(["--add", "--remove", "--replace", "--stdin"], plain);
  await update(["--index-info"], converted);
  return {
    heldBack,
    untracked,
    large: plain.filter((path) => isFile(root, path) && lstatSync(locate(root, path)).size >= LARGE_BYTES),
    submodules: [...submodules.keys()],
    usesLfs:
      lfsFiles.length > 0 ||
      skipped.some(isAttributesFile) ||
      [...attributes.values()].some(({ filter }) => filter === "lfs"),
  };
}

/** To find them git looks up every path's attributes, so it is not asked where no known file could give one. */
async function lfsFilesOf({ git, checkout }: Scratch, listing: Promise<string>): Promise<RawPath[]> {
  const { root, commonDirectory, config } = checkout;
  const settings = process.env.XDG_CONFIG_HOME || join(homedir(), ".config");
  const usual = [
    join(root, ".gitattributes"),
    join(commonDirectory, "info/attributes"),
    join(settings, "git/attributes"),
    "/etc/gitattributes",
  ];
  const possible =
    config.has("core.attributesfile") || usual.some(existsSync) || (await listing).includes(".gitattributes\0");
  return possible ? git.records(["ls-files", "-z", LFS_FILES]) : [];
}

/** Those of `paths` that no change can reach: git ignores them here, and they exist or a sandbox ignores them too. */
export async function ignoredAmong({ git, root }: Checkout, paths: RawPath[]): Promise<RawPath[]> {
  if (paths.length === 0) return [];
  // The ./ keeps a leading colon from being read as a pathspec's magic.
  const input = joinRecords(paths.map((path) => `./${path}`));
  const records = await git.records(["check-ignore", "-z", "--verbose", "--stdin"], input).catch((error: unknown) => {
    // It fails when nothing is ignored, and for a path beyond a link, which sealing refuses by name.
    if (error instanceof GitError) return [];
    throw error;
  });
  const ignored: RawPath[] = [];
  for (let index = 0; index < records.length; index += 4) {
    const [source = "", , pattern = "", given = ""] = records.slice(index, index + 4);
    const path = given.slice(2);
    const travels = /^(?!\/)(.*\/)?\.gitignore$/s.test(source);
    if (!pattern.startsWith("!") && (travels || isFile(root, path))) ignored.push(path);
  }
  return ignored;
}

/** What the repository would hold for a file that has a filter. `plain` if git can read it with its filters off. */
async function storedForm(
  scratch: Scratch,
  memo: Memo,
  path: RawPath,
  attributes: Attributes | undefined,
  old: TreeEntry | undefined,
): Promise<TreeEntry | "plain" | "unreadable"> {
  const { checkout } = scratch;
  if (!attributes || (attributes.filter !== "lfs" && !filterOf(checkout, attributes))) return "plain";
  const location = locate(checkout.root, path);
  const stats = lstatSync(location, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size === 0) return "plain";
  const executable = isEnabled(checkout, "core.filemode", true) ? stats.mode & 0o100 : old?.mode === "100755";
  const mode = executable ? "100755" : "100644";
  if (attributes.filter !== "lfs") {
    const oid = await clean(scratch, path, attributes, () => createReadStream(location));
    return oid ? { mode, oid } : "unreadable";
  }
  if (stats.size < MAX_POINTER_BYTES && resemblesPointer(readFileSync(location))) return "plain";
  const pointer = formatPointer({ sha256: await memo.sha256(location), size: stats.size });
  const oid = await scratch.storeBlob(pointer.length, [pointer]);
  // Without git-lfs, git would store the file itself, so a pointer stands only for content that has not changed.
  return checkout.filters.has("lfs") || oid === old?.oid ? { mode, oid } : "plain";
}

function unresolved(path: RawPath): Failure {
  return new Failure("needs_context", `Resolve the conflict in ${fromRaw(path)}, and git add it, first.`);
}

/** Files whose filter an unstaged edit to .gitattributes takes away. A delta could do that to get at their plain text. */
async function lostTheirFilter(
  { git, checkout }: Scratch,
  changed: RawPath[],
  deleted: Set<RawPath>,
  now: Map<RawPath, Attributes>,
): Promise<Set<RawPath>> {
  if (checkout.filters.size === 0 || ![...changed, ...deleted].some(isAttributesFile)) return new Set();
  const staged = await readAttributes(git, changed, "--cached");
  const lost = [...staged].filter(([path, then]) => filterOf(checkout, then) && then.filter !== now.get(path)?.filter);
  return new Set(lost.map(([path]) => path));
}
