import type { RawPath } from "../proto/path.js";
import { TREE_MODE, type GitObject, type ObjectReader } from "./objects.js";
import { Tree } from "./tree.js";

// A tree's *view* is what a sandbox holds for it: the same, but with submodules and LFS files filled in.
// A snapshot's `filled` tree says how. Its entry `PATH/OID.filled` takes the place of PATH wherever PATH is the
// gitlink or pointer OID, so one `filled` tree serves the snapshot, its ancestors and every delta on it.

const FILLING = /^([0-9a-f]{40})\.filled$/;

export function fillingPath(path: RawPath, oid: string): RawPath {
  return `${path}/${oid}.filled`;
}

export async function viewOf(
  objects: ObjectReader,
  tree: string,
  filled: string,
): Promise<{ oid: string; objects: GitObject[] }> {
  const [view, fillings] = [new Tree(objects, tree), new Tree(objects, filled)];
  const visit = async (folder: RawPath): Promise<void> => {
    for (const [name, entry] of await fillings.list(folder)) {
      const replaces = FILLING.exec(name)?.[1];
      if (replaces === undefined) await visit(folder ? `${folder}/${name}` : name);
      else {
        const found = await view.get(folder);
        if (found?.oid !== replaces) continue;
        await view.graft(folder, { oid: entry.oid, mode: entry.mode === TREE_MODE ? TREE_MODE : found.mode });
      }
    }
  };
  await visit("");
  return view.write();
}
