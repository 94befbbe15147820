import { objectId, TREE_MODE, type GitObject, type ObjectReader } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { fillIn, readFillings } from "../../git/view.js";
import { FileMode, SYMLINK, type Change, type Finding, type SealedDelta } from "../../proto/delta.js";
import { sha256 } from "../../proto/hash.js";
import { fromRaw, toRaw, unsafePathReason, type RawPath } from "../../proto/path.js";
import type { Snapshot } from "../../proto/snapshot.js";
import type { CapturedChange } from "./capture.js";
import { keepPointers, lfsFindings } from "./lfs.js";

export interface Sealing {
  delta: SealedDelta;
  /** The objects that the result tree adds to the snapshot. */
  made: GitObject[];
  /** Changes that are refused are left out of the delta, so that the rest of the work is kept. Flagged ones are in it. */
  refused: Finding[];
}

/** In the spellings that git refuses on every system. */
const GITMODULES = /(^|[/\\])(\.gitmodules|gitmod~[1-4])[. ]*($|[/:])/i;

type Refusals = Map<RawPath, Finding>;

/** Replays a capture, which was measured from the snapshot's view, on the snapshot itself, in git objects alone. */
export async function seal(
  objects: ObjectReader,
  { tree: snapshotTree, filled }: Pick<Snapshot, "tree" | "filled">,
  captured: CapturedChange[],
): Promise<Sealing> {
  const fillings = filled === undefined ? [] : await readFillings(objects, filled);
  const snapshot = new Tree(objects, snapshotTree);
  const refusals: Refusals = new Map();
  const sorted = captured.toSorted((a, b) => (a.path < b.path ? -1 : 1));

  // What LFS tracks depends on the attributes, and where a link leads on the other links. So a draft comes first.
  const draft = await replay(objects, snapshotTree, sorted, refusals);
  const pointers = await keepPointers(snapshot, draft.tree, fillings, sorted);
  const accepted = sorted
    .filter(({ path }) => !refusals.has(path))
    .map((change) => ({ ...change, content: pointers.get(change.path) ?? change.content }));
  const lfs = await lfsFindings(snapshot, draft.tree, accepted);
  for (const finding of lfs) if (finding.severity === "refuse") refusals.set(toRaw(finding.file), finding);
  const links = accepted.filter(({ mode }) => mode === SYMLINK);
  if (links.length > 0) await fillIn(draft.tree, fillings);
  for (const { path } of links) {
    if ((await draft.tree.resolve(path)) !== undefined) continue;
    refuse(refusals, path, "is a link that leaves the repository or enters .git");
  }

  const stands = links.length + pointers.size + lfs.length === 0;
  const { tree, changes } = stands ? draft : await replay(objects, snapshotTree, accepted, refusals);
  const written = tree.write();
  return {
    delta: { version: 1, snapshot_tree: snapshotTree, result_tree: written.oid, changes },
    made: written.objects,
    refused: [...refusals.values(), ...lfs.filter(({ severity }) => severity === "flag")],
  };
}

function refuse(refusals: Refusals, path: RawPath, reason: string): void {
  refusals.set(path, { kind: "unsafe_path", severity: "refuse", file: fromRaw(path), line: null, reason });
}

async function replay(
  objects: ObjectReader,
  snapshotTree: string,
  captured: CapturedChange[],
  refusals: Refusals,
): Promise<{ tree: Tree; changes: Change[] }> {
  const snapshot = new Tree(objects, snapshotTree);
  const tree = new Tree(objects, snapshotTree);
  const changes = new Map<RawPath, Change>();

  // Deletions go first: they make room for a folder in a file's place, or a name in another case.
  for (const { path, mode, content } of [
    ...captured.filter(({ mode }) => !mode),
    ...captured.filter(({ mode }) => mode),
  ]) {
    if (refusals.has(path)) continue;
    const found = await snapshot.get(path);
    const old = found?.mode === TREE_MODE ? undefined : found;
    const submodule = await snapshot.submoduleAround(path);
    const reason =
      unsafePathReason(path) ??
      (submodule && `is inside the submodule ${fromRaw(submodule)}, which is a repository of its own`) ??
      unsupported(old?.mode, mode, content) ??
      (mode === SYMLINK && GITMODULES.test(path) ? "is a link, and git checks out none by that name" : undefined) ??
      (mode ? await tree.obstacle(path) : undefined);
    if (reason) {
      refuse(refusals, path, reason);
      continue;
    }
    const after = mode
      ? { mode: FileMode.parse(mode), oid: objectId({ type: "blob", content }), sha256: sha256(content) }
      : null;
    if (old?.mode === after?.mode && old?.oid === after?.oid) continue;
    const before = old ? { mode: FileMode.parse(old.mode), oid: old.oid, sha256: await objects.sha256(old.oid) } : null;
    await (mode ? tree.set(path, mode, content) : tree.remove(path));
    changes.set(path, { path: fromRaw(path), before, after });
  }
  return { tree, changes: captured.flatMap(({ path }) => changes.get(path) ?? []) };
}

function unsupported(before: string | undefined, after: string | null, content: Buffer): string | undefined {
  if ([before, after].some((mode) => mode && !FileMode.safeParse(mode).success)) {
    return "is a submodule, or no kind of file that git stores";
  }
  const badTarget = content.length === 0 || content.length > 4000 || content.includes(0);
  return after === SYMLINK && badTarget ? "is a link with no usable target" : undefined;
}
