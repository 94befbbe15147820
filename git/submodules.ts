import { existsSync } from "node:fs";
import { join } from "node:path";
import { fromRaw, type RawPath } from "../proto/path.js";
import { findCheckout, NO_FETCH, type Checkout } from "./checkout.js";
import type { Memo } from "./memo.js";
import { readWorkingTree, type ScratchTree } from "./snapshot.js";
import { firstNonFolder } from "./worktree.js";

/** Undefined unless the submodule is checked out. */
export async function openSubmodule({ root }: Checkout, path: RawPath): Promise<Checkout | undefined> {
  const folder = join(root, Buffer.from(path, "latin1").toString());
  if (firstNonFolder(root, path) || !existsSync(join(folder, ".git"))) return undefined;
  const checkout = await findCheckout(folder);
  if (checkout.prefix !== "") return undefined;
  // Only its commits are sent, so none of its programs has to run.
  return { ...checkout, trusted: false, fetches: false, git: checkout.git.with(NO_FETCH) };
}

/** What the checkout's submodules, nested ones too, hold beyond their commits. */
export async function uncommittedInSubmodules(
  outer: ScratchTree,
  memo: Memo,
): Promise<{ edited: string[]; untracked: string[] }> {
  const found = { edited: [] as string[], untracked: [] as string[] };
  const visit = async ({ scratch, submodules }: ScratchTree, prefix: RawPath): Promise<void> => {
    for (const path of submodules) {
      const checkout = await openSubmodule(scratch.checkout, path);
      if (!checkout) continue;
      using inner = await readWorkingTree(checkout, memo, { trackedOnly: true });
      const edited = await inner.git.records(["diff-tree", "-r", "-z", "--name-only", "HEAD", inner.tree, "--"]);
      const folder = `${prefix}${path}/`;
      found.edited = found.edited.concat(edited.map((file) => fromRaw(folder + file)));
      found.untracked = found.untracked.concat(inner.untracked.map((file) => fromRaw(folder + file)));
      await visit(inner, folder);
    }
  };
  await visit(outer, "");
  return found;
}
