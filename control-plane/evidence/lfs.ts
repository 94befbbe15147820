import { resemblesPointer } from "../../git/lfs.js";
import { objectId } from "../../git/objects.js";
import type { Tree } from "../../git/tree.js";
import type { Filling } from "../../git/view.js";
import type { Finding } from "../../proto/delta.js";
import { fromRaw, type RawPath } from "../../proto/path.js";
import { lfsMatcher } from "./attributes.js";
import type { CapturedChange } from "./capture.js";

// A sandbox holds an LFS file's content, and the snapshot its pointer. New content is sealed as it is: a pointer to it
// would name something that no LFS server has, and would hide from a reviewer what the gates ran on.

const isRegular = ({ mode }: CapturedChange): boolean => mode?.startsWith("100") ?? false;
const idOf = (content: Buffer): string => objectId({ type: "blob", content });

/** The pointer for each LFS file that the worker only moved, or changed the mode of. */
export async function keepPointers(
  snapshot: Tree,
  result: Tree,
  fillings: Filling[],
  captured: CapturedChange[],
): Promise<Map<RawPath, Buffer>> {
  const pointers = new Map<RawPath, Buffer>();
  const paths = new Set(captured.map(({ path }) => path));
  const touched = fillings.filter(({ path }) => paths.has(path));
  if (touched.length === 0) return pointers;
  const ids = new Map(captured.filter(isRegular).map(({ path, content }) => [path, idOf(content)]));
  const vacated = new Map<string, Buffer>();
  for (const { path, replaces, entry } of touched) {
    const pointer = (await snapshot.get(path))?.oid === replaces ? await snapshot.read(path) : undefined;
    if (!pointer) continue;
    if (ids.get(path) === entry.oid) pointers.set(path, pointer);
    else vacated.set(entry.oid, pointer);
  }
  const isTracked = lfsMatcher(result);
  for (const [path, oid] of ids) {
    const pointer = vacated.get(oid);
    if (pointer && (await isTracked(path))) pointers.set(path, pointer);
  }
  return pointers;
}

/** Flags content that is sealed where git would keep a pointer, and refuses a pointer that the worker made up. */
export async function lfsFindings(snapshot: Tree, result: Tree, captured: CapturedChange[]): Promise<Finding[]> {
  const isTracked = lfsMatcher(result);
  const tracked: CapturedChange[] = [];
  for (const change of captured.filter(isRegular)) {
    if (change.content.length === 0 || !(await isTracked(change.path))) continue;
    if ((await snapshot.get(change.path))?.oid !== idOf(change.content)) tracked.push(change);
  }
  const pointers = tracked.filter(({ content }) => resemblesPointer(content)).map(({ content }) => idOf(content));
  const known = new Set([...(await snapshot.find(new Set(pointers))).values()].map(({ oid }) => oid));
  return tracked.flatMap(({ path, content }): Finding[] => {
    const about = { kind: "lfs", file: fromRaw(path), line: null } as const;
    if (!resemblesPointer(content)) {
      const reason =
        "is tracked by Git LFS: git add stores it there after apply, but push commits it as an ordinary file";
      return [{ ...about, severity: "flag", reason }];
    }
    const reason = "is a Git LFS pointer to content that the repository does not have; write the content itself";
    return known.has(idOf(content)) ? [] : [{ ...about, severity: "refuse", reason }];
  });
}
