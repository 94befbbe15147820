import { formatPack, objectId, TREE_MODE, type ObjectReader } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { FileMode, SYMLINK, type Change, type Finding, type SealedDelta } from "../../proto/delta.js";
import { sha256 } from "../../proto/hash.js";
import { fromRaw, unsafePathReason, type RawPath } from "../../proto/path.js";
import type { Snapshot } from "../../proto/snapshot.js";
import type { CapturedChange } from "./capture.js";

export interface Sealing {
  delta: SealedDelta;
  /** The objects that the result tree adds to the snapshot. */
  pack: Buffer;
  /** Unsafe changes. They are left out of the delta, so that the rest of the work is kept. */
  refused: Finding[];
}

type Refusals = Map<RawPath, string>;

/** Replays a capture on the snapshot, in git objects alone. */
export async function seal(
  objects: ObjectReader,
  { tree: snapshotTree }: Pick<Snapshot, "tree" | "filled">,
  captured: CapturedChange[],
): Promise<Sealing> {
  const sorted = captured.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  const refusals: Refusals = new Map();
  let { tree, changes } = await replay(objects, snapshotTree, sorted, refusals);

  // Where a link leads depends on the other links, so this waits for the whole tree.
  const earlier = refusals.size;
  for (const { path, mode } of sorted) {
    if (mode !== SYMLINK || refusals.has(path) || (await tree.resolve(path)) !== undefined) continue;
    refusals.set(path, "is a link that leaves the repository or enters .git");
  }
  if (refusals.size > earlier) ({ tree, changes } = await replay(objects, snapshotTree, sorted, refusals));

  const written = tree.write();
  return {
    delta: { version: 1, snapshot_tree: snapshotTree, result_tree: written.oid, changes },
    pack: await formatPack(written.objects),
    refused: [...refusals].map(([path, reason]) => ({
      kind: "unsafe_path",
      severity: "refuse",
      file: fromRaw(path),
      line: null,
      reason,
    })),
  };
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
    const reason =
      unsafePathReason(path) ?? unsupported(old?.mode, mode, content) ?? (mode ? await tree.obstacle(path) : undefined);
    if (reason) {
      refusals.set(path, reason);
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
