import { copyFileSync, mkdirSync, mkdtempSync, rmSync, statSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fromRaw } from "../proto/path.js";
import { EMPTY_TREE, MAX_LINEAGE, type Snapshot } from "../proto/snapshot.js";
import { codeOf, Failure, messageOf } from "../proto/status.js";
import type { Checkout } from "./checkout.js";
import { GitError, type Git } from "./git.js";
import { stageCheckout, type HeldBack } from "./stage.js";

/** A tree made in a scratch index and object folder, which leaves the user's own untouched. */
export interface ScratchTree extends Disposable {
  tree: string;
  heldBack: HeldBack[];
  /** Sees the scratch objects as well as the repository's. */
  git: Git;
}

export type LocalSnapshot = ScratchTree & Omit<Snapshot, "version" | "repository">;

/** The commit `ref`, or with no `ref` the checkout as it stands. */
export async function takeSnapshot(checkout: Checkout, ref?: string): Promise<LocalSnapshot> {
  if (ref === undefined) {
    const [scratch, head] = await Promise.all([readWorkingTree(checkout), ancestry(checkout, "HEAD")]);
    return { ...scratch, ...head, policy_tree: head.lineage[0] ?? EMPTY_TREE };
  }
  const [base, head] = await Promise.all([ancestry(checkout, ref), ancestry(checkout, "HEAD")]);
  const [tree] = base.lineage;
  if (!tree) throw new Failure("needs_context", `--ref ${ref} names no commit in ${checkout.root}.`);
  const policy_tree = head.lineage[0] ?? EMPTY_TREE;
  return { ...base, tree, policy_tree, heldBack: [], git: checkout.git, [Symbol.dispose]: () => undefined };
}

async function ancestry({ git }: Checkout, ref: string): Promise<Pick<Snapshot, "base_commit" | "lineage">> {
  const commit = await git.text(["cat-file", "--batch-check=%(objectname)"], `${ref}^{commit}\n`).catch(() => "");
  if (!/^[0-9a-f]{40}$/.test(commit)) return { base_commit: null, lineage: [] };
  const log = await git.text([
    "rev-list",
    "--first-parent",
    `--max-count=${String(MAX_LINEAGE)}`,
    "--format=%T",
    commit,
    "--",
  ]);
  return { base_commit: commit, lineage: [...new Set(log.split("\n").filter((line) => !line.startsWith("commit ")))] };
}

/** Tracked files as they are now, and untracked ones that are neither ignored nor held back. */
export async function readWorkingTree(checkout: Checkout): Promise<ScratchTree> {
  const scratch = mkdtempSync(join(tmpdir(), "countersign-"));
  const dispose = (): void => {
    process.off("exit", dispose);
    rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  };
  // Ctrl-C must not leave copies of the user's files behind.
  process.on("exit", dispose);
  try {
    mkdirSync(join(scratch, "objects"));
    copyIndex(checkout.index, join(scratch, "index"));
    const git = checkout.git.with({
      GIT_INDEX_FILE: join(scratch, "index"),
      GIT_OBJECT_DIRECTORY: join(scratch, "objects"),
      GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${checkout.objects.replace(/["\\]/g, "\\$&")}"`,
    });
    const heldBack = await stageCheckout(checkout, git);
    return { tree: await git.text(["write-tree"]), heldBack, git, [Symbol.dispose]: dispose };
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

/** The paths at which two `ls-tree -r -z` listings differ. */
export function differingPaths(a: Buffer, b: Buffer): string[] {
  const unmatched = new Set(a.toString("latin1").split("\0"));
  for (const record of b.toString("latin1").split("\0")) {
    if (!unmatched.delete(record)) unmatched.add(record);
  }
  return [...new Set([...unmatched].map((record) => record.slice(record.indexOf("\t") + 1)))].sort().map(fromRaw);
}
