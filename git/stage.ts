import { fromRaw, type RawPath } from "../proto/path.js";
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
  const heldBack: HeldBack[] = [];
  const hold = (path: RawPath, reason: HeldBack["reason"]): number => heldBack.push({ path: fromRaw(path), reason });

  const listing = checkout.git.records(["ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard"]);
  const updateTracked = async (): Promise<Set<RawPath>> => {
    const filtered = await filteredPaths(checkout, listing);
    const tracked = filtered.size === 0 ? [] : (await listing).filter(isPlainlyTracked).map(pathOf);
    // With no filter to clean it, the disk's form would go in whenever a file's date changed. It may be a decrypted secret.
    const pinned = tracked.filter((path) => filtered.has(path) && isFile(root, path));
    if (pinned.length > 0) {
      const edited = new Set(await scratch.records(["ls-files", "-z", "--modified"]));
      for (const path of pinned) if (edited.has(path)) hold(path, "filtered");
      await scratch.bytes(["update-index", "--assume-unchanged", "-z", "--stdin"], joined(pinned));
    }
    await scratch.bytes(["add", "--update"]);
    return filtered;
  };
  const [records, filtered] = await Promise.all([listing, updateTracked()]);

  const added: RawPath[] = [];
  for (const record of records.filter((each) => !isPlainlyTracked(each))) {
    const path = pathOf(record);
    if (!record.startsWith("?")) {
      if (isFile(root, path)) hold(path, "flagged");
    } else if (path.endsWith("/")) hold(path, "nested_repository");
    else if (filtered.has(path)) hold(path, "filtered");
    else if (looksLikeSecret(path, locate(root, path))) hold(path, "secret");
    else added.push(path);
  }
  if (added.length > 0) {
    await scratch.bytes(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], joined(added));
  }
  return heldBack;
}

async function filteredPaths({ git, filters }: Checkout, listing: Promise<string[]>): Promise<Set<RawPath>> {
  if (filters.size === 0) return new Set();
  // Three fields to a path: the path, the attribute's name and its value.
  const fields = await git.records(["check-attr", "-z", "--stdin", "filter"], joined((await listing).map(pathOf)));
  return new Set(fields.filter((_, index) => index % 3 === 0 && filters.has(fields[index + 2] ?? "")));
}

/** `ls-files -v` tags an untracked file `?`, a skip-worktree one `S`, and an assume-unchanged one in lower case. */
function isPlainlyTracked(record: string): boolean {
  return record.startsWith("H") || record.startsWith("M");
}

function pathOf(record: string): RawPath {
  return record.slice(2);
}

function joined(paths: RawPath[]): Buffer {
  return Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1");
}
