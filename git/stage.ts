import { fromRaw, type RawPath } from "../proto/path.js";
import { Failure } from "../proto/status.js";
import type { Checkout } from "./checkout.js";
import type { Git } from "./git.js";
import { looksLikeSecret } from "./secrets.js";
import { isFile, locate } from "./worktree.js";

/** A file whose content on disk is not in the snapshot. */
export interface HeldBack {
  path: string;
  reason: "secret" | "filtered" | "flagged" | "nested_repository";
}

/** Brings a scratch index up to the checkout as it stands, and says what it left out. */
export async function stageCheckout(checkout: Checkout, scratch: Git): Promise<HeldBack[]> {
  const { root } = checkout;
  // Not `git add`, which looks inside submodules and runs their filters.
  const [listing, differences] = await Promise.all([
    scratch.records(["ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard"]),
    scratch.records(["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"]),
  ]);
  // `?` is untracked, `M` unmerged, `S` skip-worktree, and lower case assume-unchanged.
  const tagged = (tags: RegExp): RawPath[] => listing.filter((line) => tags.test(line)).map((line) => line.slice(2));
  const [untracked, unmerged] = [tagged(/^\?/), new Set(tagged(/^M/))];
  const edited = new Set<RawPath>();
  const deleted = new Set<RawPath>();
  for (let index = 0; index < differences.length; index += 2) {
    const [status, path = ""] = differences.slice(index, index + 2);
    const gone = unmerged.has(path) ? !isFile(root, path) : status === "D";
    (gone ? deleted : edited).add(path);
  }

  // With no filter to clean it, a file would go in as it is on disk, which may be a decrypted secret.
  const filtered = await filteredAmong(checkout, [...edited, ...untracked]);
  const conflict = [...unmerged].find((path) => filtered.has(path));
  if (conflict) {
    throw new Failure("needs_context", `Resolve the conflict in ${fromRaw(conflict)}, and git add it, first.`);
  }
  const reasonToHold = (path: RawPath): HeldBack["reason"] | undefined => {
    if (path.endsWith("/")) return "nested_repository";
    if (filtered.has(path)) return "filtered";
    return !edited.has(path) && looksLikeSecret(path, locate(root, path)) ? "secret" : undefined;
  };

  const flagged = tagged(/^[Sa-z]/).filter((path) => isFile(root, path));
  const heldBack = flagged.map((path): HeldBack => ({ path: fromRaw(path), reason: "flagged" }));
  const staged: RawPath[] = [];
  for (const path of [...edited, ...untracked]) {
    const reason = reasonToHold(path);
    if (reason) heldBack.push({ path: fromRaw(path), reason });
    else staged.push(path);
  }
  const update = async (flags: string[], paths: RawPath[]): Promise<void> => {
    if (paths.length > 0) await scratch.bytes(["update-index", ...flags, "-z", "--stdin"], joined(paths));
  };
  await update(["--force-remove"], [...deleted]);
  await update(["--add", "--remove", "--replace"], staged);
  return heldBack;
}

async function filteredAmong({ git, filters }: Checkout, paths: RawPath[]): Promise<Set<RawPath>> {
  if (filters.size === 0 || paths.length === 0) return new Set();
  // Three fields to a path: the path, the attribute's name and its value.
  const fields = await git.records(["check-attr", "-z", "--stdin", "filter"], joined(paths));
  return new Set(fields.filter((_, index) => index % 3 === 0 && filters.has(fields[index + 2] ?? "")));
}

function joined(paths: RawPath[]): Buffer {
  return Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1");
}
