import { readAtMost } from "../proto/streams.js";
import { formatPack, GITLINK, parseTree, TREE_MODE, type GitObject, type ObjectReader } from "./objects.js";

const MOST_OBJECTS = 200;
const MOST_BYTES = 2 ** 20;

class TooLarge extends Error {}

/** A pack of all that the `wanted` trees add to the `held` ones, or undefined if git would make it sooner. */
export async function smallPack(
  reader: ObjectReader,
  wanted: string[],
  held: string[],
  level: number,
): Promise<Buffer | undefined> {
  const listed = new Set<string>();
  const blobs: string[] = [];
  const objects: GitObject[] = [];
  let bytes = 0;

  async function read(oid: string): Promise<Buffer> {
    const content = await readAtMost(reader.chunks(oid), MOST_BYTES - bytes + 1);
    if ((bytes += content.length) > MOST_BYTES) throw new TooLarge();
    return content;
  }

  function isNew(oid: string, before: string[]): boolean {
    if (before.includes(oid) || listed.has(oid)) return false;
    if (listed.add(oid).size > MOST_OBJECTS) throw new TooLarge();
    return true;
  }

  /** `before` are the held trees at the same path. */
  async function walk(oid: string, before: string[]): Promise<void> {
    if (!isNew(oid, before)) return;
    const content = await read(oid);
    objects.push({ type: "tree", content });
    const earlier = [];
    for (const tree of before) earlier.push(parseTree(await read(tree)));
    for (const [name, { mode, oid: child }] of parseTree(content)) {
      const alike = earlier.flatMap((entries) => entries.get(name) ?? []).filter((entry) => entry.mode === mode);
      const oids = alike.map((entry) => entry.oid);
      if (mode === TREE_MODE) await walk(child, oids);
      else if (mode !== GITLINK && isNew(child, oids)) blobs.push(child);
    }
  }

  try {
    for (const tree of wanted) await walk(tree, held);
    reader.prefetch(blobs);
    for (const oid of blobs) objects.push({ type: "blob", content: await read(oid) });
  } catch (error) {
    if (error instanceof TooLarge) return undefined;
    throw error;
  }
  return formatPack(objects, { level });
}
