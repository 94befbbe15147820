import { hostname } from "node:os";
import type { Checkout } from "../git/checkout.js";
import { fill, LFS_LIMIT_SETTING, type Filled } from "../git/fill.js";
import { GitError } from "../git/git.js";
import { Memo } from "../git/memo.js";
import { fetchMissing } from "../git/partial.js";
import { largeFilesOf, takeSnapshot, type LocalSnapshot } from "../git/snapshot.js";
import type { HeldBack } from "../git/stage.js";
import { uncommittedInSubmodules } from "../git/submodules.js";
import { RepositoryReply } from "../proto/api.js";
import type { Client } from "../proto/client.js";
import { sha256 } from "../proto/hash.js";
import { fromRaw } from "../proto/path.js";
import { MAX_LINEAGE, type Snapshot } from "../proto/snapshot.js";
import { Failure } from "../proto/status.js";
import { count, listSome } from "../proto/text.js";
import { homePath } from "./home.js";
import { tell } from "./output.js";

const HELD_BACK: Record<HeldBack["reason"], string> = {
  secret: "Held back, as untracked files that look like secrets (git add one to send it)",
  filtered: "Not read from disk, as their git filter cannot safely be run (if one has changed, git add it)",
  flagged: "Sent without their local edits, as they are marked assume-unchanged or skip-worktree",
  nested_repository: "Held back, as repositories of their own",
  in_submodule: "Held back, as untracked files inside a submodule (commit one there to send it)",
  submodule_absent:
    "The worker and gates see an empty folder for these submodules (to fill them: git submodule update --init --recursive)",
  lfs_absent:
    "The worker and gates see only pointers for these LFS files, whose content is not here (to get it: git lfs pull)",
  lfs_over_limit: `The worker and gates see only pointers for these LFS files, which are over the limit (to raise it: git config ${LFS_LIMIT_SETTING} MB)`,
};

export interface Sent {
  snapshot: Snapshot;
  heldBack: HeldBack[];
  submodules: string[];
}

/** Takes a snapshot of the checkout, uploads what the server lacks of it, and tells the user what it leaves out. */
export async function sendSnapshot(
  client: Client,
  checkout: Checkout,
  ref?: string,
  { quiet = false } = {},
): Promise<Sent> {
  const memo = memoOf(checkout);
  using local = await takeSnapshot(checkout, ref, memo);
  const { base_commit, tree, policy_tree, lineage } = local;
  const inSubmodules = ref === undefined ? await requireCommittedSubmodules(local, memo) : [];
  const { repository, fillings, ...filled } = await upload(client, local, memo);
  memo.save();

  const heldBack = [...local.heldBack, ...inSubmodules, ...filled.heldBack];
  if (!quiet) tellOf(heldBack, filled.lfsFiles);
  return {
    snapshot: { version: 1, repository, base_commit, tree, policy_tree, lineage, filled: fillings?.tree },
    heldBack,
    submodules: local.submodules.map(fromRaw),
  };
}

function tellOf(heldBack: HeldBack[], lfsFiles: number): void {
  if (lfsFiles > 0) tell(`The worker and gates see the real content of ${count(lfsFiles, "LFS file")}.`);
  for (const [reason, explanation] of Object.entries(HELD_BACK)) {
    const paths = heldBack.filter((file) => file.reason === reason).map(({ path }) => path);
    if (paths.length > 0) tell(`${explanation}: ${listSome(paths)}`);
  }
}

async function upload(client: Client, local: LocalSnapshot, memo: Memo): Promise<Filled & { repository: string }> {
  const { scratch, tree, policy_tree, lineage } = local;
  const fills = local.usesLfs || local.submodules.length > 0;
  const remembered = fills || local.large.length > 0 ? memo.sent : [];
  const needed = [...new Set([tree, policy_tree, ...lineage.slice(0, 1)])];
  const own = [...new Set([...needed, ...lineage])];
  const trees = [...remembered.map((sent) => sent.tree), ...own].slice(0, MAX_LINEAGE + 2);
  const request = { ...repositoryOf(scratch.checkout), trees };
  const { id, known_trees } = await client.post("/repositories", request, RepositoryReply);
  const isKnown = (oid: string): boolean => known_trees.includes(oid);

  const [wanted, held] = [needed.filter((oid) => !isKnown(oid)), own.filter(isKnown).slice(0, 2)];
  if (wanted.length > 0) await fetchMissing(scratch, wanted, held);
  const earlier = remembered.filter((sent) => isKnown(sent.tree));
  const filled: Filled = fills ? await fill(scratch, tree, earlier).catch(unreadable) : { lfsFiles: 0, heldBack: [] };
  const large = isKnown(tree) ? undefined : await largeFilesOf(local);
  const made = [large, filled.fillings].filter((sent) => sent !== undefined);

  wanted.push(...made.map((sent) => sent.tree).filter((oid) => !isKnown(oid)));
  if (wanted.length > 0) {
    // Git has to read the earlier trees to leave out what is in them.
    const objects = new Set([...made, ...earlier].flatMap((sent) => sent.trees));
    await scratch.store([...objects].map((text) => ({ type: "tree", content: Buffer.from(text, "base64") })));
    await uploadPack(client, id, local, wanted, [...held, ...earlier.map((sent) => sent.tree)]);
  }
  for (const sent of made) memo.recordSent(sent);
  return { ...filled, repository: id };
}

export function memoOf(checkout: Checkout): Memo {
  return new Memo(homePath("checkouts", `${keyOf(checkout).slice(0, 16)}.json`));
}

/** A linked worktree goes by its repository's own folder, so that the same privacy and budgets hold in it. */
export function repositoryOf(checkout: Checkout): { key: string; name: string } {
  const { root, gitDirectory, commonDirectory } = checkout;
  const main = commonDirectory.replace(/[/\\]\.[^/\\]*$|\.git$/, "");
  return { key: keyOf(checkout), name: gitDirectory === commonDirectory ? root : main };
}

function keyOf({ commonDirectory }: Checkout): string {
  return sha256(`${hostname()}\0${commonDirectory}`);
}

/** A snapshot names only a submodule's commit, so gates that passed on anything else would prove nothing about it. */
async function requireCommittedSubmodules(local: LocalSnapshot, memo: Memo): Promise<HeldBack[]> {
  const { edited, untracked } = await uncommittedInSubmodules(local, memo).catch(unreadable);
  if (edited.length > 0) {
    throw new Failure(
      "needs_context",
      `A snapshot cannot hold uncommitted changes inside a submodule: ${listSome(edited)}\nNext: commit or stash them in the submodule`,
    );
  }
  return untracked.map((path) => ({ path, reason: "in_submodule" }));
}

function unreadable(error: unknown): never {
  throw error instanceof GitError ? new Failure("needs_context", `Cannot pack the snapshot: ${error.stderr}`) : error;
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
      unreadable(error);
    }
  }
  return client.upload(`/repositories/${repository}/packs?trees=${wanted.join(",")}&held=${held.join(",")}`, pack());
}
