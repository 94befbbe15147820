import { submodulePaths } from "../../git/external.js";
import type { Mirror } from "../../git/mirror.js";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import type { RemoteSnapshotReply } from "../../proto/remote.js";
import { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { clip } from "../../proto/text.js";
import type { Services } from "../services.js";
import { fill } from "./filling.js";
import type { Fetched } from "./mirrors.js";
import { openRemote, type Remote } from "./registry.js";

/** Fetches a registered repository, and stores `ref` as a snapshot that a task may start from. */
export async function takeRemoteSnapshot(
  services: Services,
  remote: Remote,
  typedRef: string | undefined,
): Promise<RemoteSnapshotReply> {
  const { db } = services;
  const fetched = await services.mirrors.fetch(remote);
  const { ref, commit } = await resolveRef(remote, fetched, typedRef ?? "HEAD");
  const lineage = await fetched.mirror.lineage(commit);
  const [tree = ""] = lineage;
  await keepTree(services, remote, fetched.mirror, tree, lineage);
  const { filled, notes } = await fillOnce(services, remote, fetched.mirror, commit, tree);
  const snapshot: Snapshot = {
    version: 1,
    repository: remote.id,
    base_commit: commit,
    tree,
    policy_tree: await keepPolicyTree(services, remote, fetched),
    lineage,
    filled,
    remote: { name: remote.name, ref },
  };
  const row = { remoteId: remote.id, sha256: fingerprint(snapshot), commit, document: JSON.stringify(snapshot) };
  await db.remoteSnapshot.createMany({
    data: [{ ...row, complete: notes.length === 0, takenAt: new Date() }],
    skipDuplicates: true,
  });
  return { snapshot, notes, submodules: await submodulePaths(fetched.mirror, tree) };
}

/** The server's own record of the snapshot that a caller sent, under the default branch's policy as it is now. */
export async function admitRemoteSnapshot(
  services: Services,
  sent: Snapshot,
): Promise<{ name: string; snapshot: Snapshot }> {
  const remote = await openRemote(services, { id: sent.repository });
  const row = await services.db.remoteSnapshot.findFirst({ where: { remoteId: remote.id, sha256: fingerprint(sent) } });
  if (!row) {
    throw new Failure(
      "needs_context",
      `The server took no such snapshot of ${remote.name}.\nNext: send one from POST /v1/remotes/${remote.name}/snapshots, unchanged`,
    );
  }
  const policy_tree = await keepPolicyTree(services, remote, await services.mirrors.fetch(remote));
  return { name: remote.name, snapshot: { ...Snapshot.parse(JSON.parse(row.document)), policy_tree } };
}

function fingerprint({ base_commit, tree, lineage, filled, remote }: Snapshot): string {
  return sha256(canonicalJson({ base_commit, tree, lineage, filled, remote }));
}

/** Takes the spellings that work in a clone, such as `origin/main` and `HEAD~1`. */
async function resolveRef(
  { name }: Remote,
  { mirror, branches, defaultBranch }: Fetched,
  typed: string,
): Promise<{ ref: string; commit: string }> {
  const bare = branches.has(typed) ? typed : typed.replace(/^(origin|refs\/heads)\//, "");
  const ref = bare.replace(/^(HEAD|@)(?=$|[~^])/, () => defaultBranch);
  const commit = await mirror.resolve(branches.has(ref) ? `refs/heads/${ref}` : ref);
  // The mirror also holds commits that the remote has dropped, or never took.
  if (commit && (branches.has(ref) || (await mirror.refsHolding(commit)).length > 0)) return { ref, commit };
  throw new Failure(
    "needs_context",
    `${name} has no branch, tag or commit ${clip(typed, 100)}. Its default branch is ${defaultBranch}.\nNext: push it there, or give another --ref`,
  );
}

async function keepPolicyTree(services: Services, remote: Remote, { mirror, defaultBranch }: Fetched): Promise<string> {
  const lineage = await mirror.lineage(`refs/heads/${defaultBranch}`);
  const [tree = ""] = lineage;
  await keepTree(services, remote, mirror, tree, lineage);
  return tree;
}

/** Stores a pack of `tree`, less what it shares with those of the `related` trees that are already stored. */
async function keepTree(
  { repositories }: Services,
  { id }: Remote,
  mirror: Mirror,
  tree: string,
  related: string[],
): Promise<void> {
  const known = await repositories.knownTrees(id, [tree, ...related]);
  if (known.includes(tree)) return;
  const held = related.filter((oid) => known.includes(oid)).slice(0, 2);
  await repositories.addSnapshot(id, mirror.bare.pack([tree], held), [tree], held);
}

/** A commit that was once filled in whole needs no other server again. */
async function fillOnce(
  services: Services,
  remote: Remote,
  history: Mirror,
  commit: string,
  tree: string,
): Promise<{ filled: string | undefined; notes: string[] }> {
  const latest = async (where: { commit?: string; complete?: true }): Promise<Snapshot | undefined> => {
    const row = await services.db.remoteSnapshot.findFirst({
      where: { remoteId: remote.id, ...where },
      orderBy: { takenAt: "desc" },
    });
    return row ? Snapshot.parse(JSON.parse(row.document)) : undefined;
  };
  const same = await latest({ commit, complete: true });
  if (same) return { filled: same.filled, notes: [] };
  return services.mirrors.withFillings(remote, async (fillings) => {
    const { filled, notes } = await fill(services, fillings, { link: remote.link, mirror: history, tree });
    if (filled === undefined) return { filled, notes };
    const previous = (await latest({}))?.filled;
    const related = previous && (await fillings.resolve(previous, "tree")) ? [previous] : [];
    await keepTree(services, remote, fillings, filled, related);
    return { filled, notes };
  });
}
