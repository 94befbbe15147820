import { hostname } from "node:os";
import type { Checkout } from "../git/checkout.js";
import { GitError } from "../git/git.js";
import { takeSnapshot, type LocalSnapshot } from "../git/snapshot.js";
import type { HeldBack } from "../git/stage.js";
import { RepositoryReply } from "../proto/api.js";
import type { Client } from "../proto/client.js";
import { sha256 } from "../proto/hash.js";
import type { Snapshot } from "../proto/snapshot.js";
import { Failure } from "../proto/status.js";
import { listSome } from "../proto/text.js";
import { tell } from "./output.js";

const HELD_BACK: Record<HeldBack["reason"], string> = {
  secret: "Held back, as untracked files that look like secrets (git add one to send it)",
  filtered: "Not read from disk, as they need a git filter (if one has changed, git add it)",
  flagged: "Sent without their local edits, as they are marked assume-unchanged or skip-worktree",
  nested_repository: "Held back, as repositories of their own",
};

/** Takes a snapshot of the checkout, uploads what the server lacks of it, and tells the user what it leaves out. */
export async function sendSnapshot(
  client: Client,
  checkout: Checkout,
  ref?: string,
): Promise<{ snapshot: Snapshot; heldBack: HeldBack[] }> {
  using local = await takeSnapshot(checkout, ref);
  const { base_commit, tree, policy_tree, lineage, heldBack } = local;
  const needed = [...new Set([tree, policy_tree, ...lineage.slice(0, 1)])];
  const key = sha256(`${hostname()}\0${checkout.commonDirectory}`);
  const trees = [...new Set([...needed, ...lineage])];
  const { id, known_trees } = await client.post("/repositories", { key, name: checkout.root, trees }, RepositoryReply);

  const wanted = needed.filter((oid) => !known_trees.includes(oid));
  const held = trees.filter((oid) => known_trees.includes(oid)).slice(0, 2);
  if (wanted.length > 0) await uploadPack(client, id, local, wanted, held);
  for (const [reason, explanation] of Object.entries(HELD_BACK)) {
    const paths = heldBack.filter((file) => file.reason === reason).map(({ path }) => path);
    if (paths.length > 0) tell(`${explanation}: ${listSome(paths)}`);
  }
  return { snapshot: { version: 1, repository: id, base_commit, tree, policy_tree, lineage }, heldBack };
}

function uploadPack(
  client: Client,
  repository: string,
  { git }: LocalSnapshot,
  wanted: string[],
  held: string[],
): Promise<void> {
  async function* pack(): AsyncGenerator<Buffer> {
    try {
      yield* git.pack(wanted, held);
    } catch (error) {
      throw error instanceof GitError
        ? new Failure("needs_context", `Cannot pack the snapshot: ${error.stderr}`)
        : error;
    }
  }
  return client.upload(`/repositories/${repository}/packs?trees=${wanted.join(",")}&held=${held.join(",")}`, pack());
}
