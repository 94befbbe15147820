import type { RawPath } from "../proto/path.js";
import { TREE_MODE, type GitObject, type ObjectReader, type TreeEntry } from "./objects.js";
import { Tree } from "./tree.js";

// A tree's *view* is what a sandbox holds for it: the same, but with submodules and LFS files filled in.
// A snapshot's `filled` tree says how. Its entry `PATH/OID.filled` takes the place of PATH wherever PATH is the
// gitlink or pointer OID, so one `filled` tree serves the snapshot, its ancestors and every delta on it.
// A pointer that has left its PATH is filled in wherever it has gone.

const FILLING = /^([0-9a-f]{40})\.filled$/;

export interface Filling {
  path: RawPath;
  /** The id of the gitlink or pointer. */
  replaces: string;
  entry: TreeEntry;
}

export function fillingPath(path: RawPath, oid: string): RawPath {
  return `${path}/${oid}.filled`;
}

export async function readFillings(objects: ObjectReader, filled: string): Promise<Filling[]> {
  const tree = new Tree(objects, filled);
  const fillings: Filling[] = [];
  const visit = async (path: RawPath): Promise<void> => {
    for (const [name, { mode, oid }] of await tree.list(path)) {
      const replaces = FILLING.exec(name)?.[1];
      if (replaces === undefined) await visit(path ? `${path}/${name}` : name);
      else fillings.push({ path, replaces, entry: { mode, oid } });
    }
  };
  await visit("");
  return fillings;
}

/** Turns a tree into its view. */
export async function fillIn(tree: Tree, fillings: Filling[]): Promise<void> {
  const moved = new Map<string, string>();
  const placed: [RawPath, TreeEntry][] = [];
  for (const { path, replaces, entry } of fillings) {
    const found = await tree.get(path);
    if (found?.oid === replaces) placed.push([path, entry.mode === TREE_MODE ? entry : { ...entry, mode: found.mode }]);
    else if (entry.mode !== TREE_MODE) moved.set(replaces, entry.oid);
  }
  for (const [path, { mode, oid }] of await tree.find(new Set(moved.keys()))) {
    placed.push([path, { mode, oid: moved.get(oid) ?? oid }]);
  }
  for (const [path, entry] of placed) await tree.graft(path, entry);
}

export async function viewOf(
  objects: ObjectReader,
  tree: string,
  filled: string,
): Promise<{ oid: string; objects: GitObject[] }> {
  const view = new Tree(objects, tree);
  await fillIn(view, await readFillings(objects, filled));
  return view.write();
}
