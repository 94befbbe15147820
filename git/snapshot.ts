import { copyFileSync, statSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import type { SentTree } from "../proto/memo.js";
import { fromRaw, type RawPath } from "../proto/path.js";
import { EMPTY_TREE, MAX_LINEAGE, type Snapshot } from "../proto/snapshot.js";
import { codeOf, Failure, messageOf } from "../proto/status.js";
import type { Checkout } from "./checkout.js";
import { GitError, type Git } from "./git.js";
import { tidy } from "./journal.js";
import { Memo } from "./memo.js";
import { formatTree, GITLINK, objectId, ObjectReader, parseListing, type TreeEntry } from "./objects.js";
import { Scratch } from "./scratch.js";
import { isAttributesFile, stageCheckout, type Staged } from "./stage.js";
import { Tree } from "./tree.js";
import { readFile } from "./worktree.js";

/** A tree made in a scratch index and object folder, which leaves the user's own untouched. */
export interface ScratchTree extends Disposable, Staged {
  tree: string;
  scratch: Scratch;
  /** Sees the scratch objects as well as the repository's. */
  git: Git;
}

export type LocalSnapshot = ScratchTree & Pick<Snapshot, "base_commit" | "lineage" | "policy_tree">;

/** The commit `ref`, or with no `ref` the checkout as it stands. */
export async function takeSnapshot(checkout: Checkout, ref?: string, memo = new Memo()): Promise<LocalSnapshot> {
  if (ref === undefined) {
    const [scratch, head] = await Promise.all([readWorkingTree(checkout, memo), ancestry(checkout, "HEAD")]);
    return { ...scratch, ...head, policy_tree: head.lineage[0] ?? EMPTY_TREE };
  }
  const [base, head] = await Promise.all([ancestry(checkout, ref), ancestry(checkout, "HEAD")]);
  const [tree] = base.lineage;
  if (!tree) throw new Failure("needs_context", `--ref ${ref} names no commit in ${checkout.root}.`);
  const committed = await inScratch(checkout, async ({ git }) => {
    const entries = [...parseListing(await git.records(["ls-tree", "-r", "-z", tree]))];
    const submodules = entries.filter(([, { mode }]) => mode === GITLINK).map(([path]) => path);
    const usesLfs = entries.some(([path]) => isAttributesFile(path));
    return { tree, heldBack: [], untracked: [], large: [], submodules, usesLfs };
  });
  return { ...committed, ...base, policy_tree: head.lineage[0] ?? EMPTY_TREE };
}

/** The last commit that HEAD shares with `ref`. Undefined if `ref` names none, or they share none. */
export async function forkPoint(checkout: Checkout, ref: string, tip = "HEAD"): Promise<string | undefined> {
  const { base_commit } = await ancestry(checkout, ref);
  const { base_commit: other } = await ancestry(checkout, tip);
  return base_commit && other
    ? checkout.git.text(["merge-base", base_commit, other]).catch(() => undefined)
    : undefined;
}

/** The paths that differ between a commit and HEAD. Empty if the checkout lacks that commit. */
export async function committedSince({ git }: Checkout, commit: string): Promise<string[]> {
  const paths = await git.records(["diff-tree", "-r", "-z", "--name-only", commit, "HEAD"]).catch(() => []);
  return paths.map(fromRaw);
}

async function ancestry({ git }: Checkout, ref: string): Promise<Pick<Snapshot, "base_commit" | "lineage">> {
  const walk = (commit: string): Promise<string> =>
    git.text(["rev-list", "--first-parent", `--max-count=${String(MAX_LINEAGE)}`, "--format=%T", commit, "--"]);
  // Unlike `rev-list`, this takes no range or flag for a commit, and tells one that is absent from one that is damaged.
  const resolveAndWalk = async (): Promise<string> => {
    const commit = await git.text(["cat-file", "--batch-check=%(objectname)"], `${ref}^{commit}\n`).catch(() => "");
    return /^[0-9a-f]{40}$/.test(commit) ? walk(commit) : "";
  };
  const log = await (ref === "HEAD" ? walk("HEAD^{commit}").catch(resolveAndWalk) : resolveAndWalk());
  const entries = [...log.matchAll(/^commit (\w+)\n(\w+)$/gm)];
  return { base_commit: entries[0]?.[1] ?? null, lineage: [...new Set(entries.map(([, , tree = ""]) => tree))] };
}

/** Tracked files as they are now, and untracked ones that are neither ignored nor held back. */
export function readWorkingTree(
  checkout: Checkout,
  memo = new Memo(),
  options: { trackedOnly?: boolean } = {},
): Promise<ScratchTree> {
  return inScratch(checkout, async (scratch) => {
    copyIndex(checkout.index, scratch.index);
    const staged = await stageCheckout(scratch, memo, options);
    // A partial clone would fetch every file that it lacks, only to see that it exists.
    return { ...staged, tree: await scratch.git.text(["write-tree", "--missing-ok"]) };
  });
}

async function inScratch(
  checkout: Checkout,
  read: (scratch: Scratch) => Promise<Staged & { tree: string }>,
): Promise<ScratchTree> {
  const scratch = new Scratch(checkout);
  const dispose = (): void => {
    tidy(dirname(scratch.index), scratch[Symbol.dispose]);
  };
  try {
    return { ...(await read(scratch)), scratch, git: scratch.git, [Symbol.dispose]: dispose };
  } catch (error) {
    dispose();
    if (!(error instanceof GitError) && codeOf(error) !== "EACCES") throw error;
    throw new Failure("needs_context", `Cannot read the checkout at ${checkout.root}: ${messageOf(error)}`);
  }
}

function copyIndex(from: string, to: string): void {
  const stats = statSync(from, { throwIfNoEntry: false });
  if (!stats) return;
  copyFileSync(from, to);
  // Git rereads files that are as new as the index. A copy with a later date would hide their edits.
  const written = Math.floor(stats.mtimeMs / 1000);
  utimesSync(to, written, written);
}

/** A tree of the large files that were read from disk. Once a server has it, no later pack needs to carry them. */
export async function largeFilesOf({ git, tree, large }: ScratchTree): Promise<SentTree | undefined> {
  if (large.length === 0) return undefined;
  using objects = new ObjectReader(git);
  const snapshot = new Tree(objects, tree);
  const entries = new Map<RawPath, TreeEntry>();
  for (const path of large) {
    const entry = await snapshot.get(path);
    if (entry) entries.set(entry.oid, entry);
  }
  const made = formatTree(entries);
  return { tree: objectId(made), trees: [made.content.toString("base64")], blobs: {} };
}

/** The paths at which the checkout differs from an `ls-tree -r -z` listing. */
export async function differingPaths({ git, tree, scratch }: ScratchTree, listing: Buffer): Promise<string[]> {
  const then = parseListing(listing.toString("latin1").split("\0"));
  const now = parseListing(await git.records(["ls-tree", "-r", "-z", tree]));
  const differs = (path: RawPath): boolean => {
    const [a, b] = [then.get(path), now.get(path)];
    if (a?.mode !== b?.mode) return true;
    if (a?.oid === b?.oid) return false;
    // Git would convert these bytes on their way in, but they are the very ones that the gates saw.
    const content = readFile(scratch.checkout.root, path)?.content;
    return !content || objectId({ type: "blob", content }) !== a?.oid;
  };
  return [...new Set([...then.keys(), ...now.keys()])].filter(differs).sort().map(fromRaw);
}
