import * as z from "zod";
import { TREE_MODE, type ObjectReader } from "../../../git/objects.js";
import { Tree } from "../../../git/tree.js";
import { distinct } from "../../../proto/distinct.js";
import { MAX_DOCUMENT_BYTES, parseBytes } from "../../../proto/document.js";
import { listOf } from "../../../proto/fields.js";
import { GateInput, isHidden, MAX_GATES, type Gate } from "../../../proto/gate.js";
import { canonicalJson } from "../../../proto/hash.js";
import type { RawPath } from "../../../proto/path.js";
import { POLICY_FILE } from "../../../proto/policy.js";
import { Failure } from "../../../proto/status.js";
import { findHidden } from "../../repos/hidden.js";

// Settles a task's hidden gates against its snapshot.

const Gates = listOf(GateInput, MAX_GATES).default([]);

/** The gates of a task file, or of a batch file. */
const GatesOfFile = z
  .preprocess(
    (value) => (Array.isArray(value) ? { tasks: value } : value),
    z.object({
      gates: Gates,
      final_gates: Gates,
      tasks: z.array(z.object({ gates: Gates }).catch({ gates: [] })).catch([]),
    }),
  )
  .transform(({ gates, final_gates, tasks }) => [...gates, ...final_gates, ...tasks.flatMap((task) => task.gates)]);

/** Each gate once, in the order in which they run. */
export function inRunningOrder(gates: Gate[]): Gate[] {
  return distinct(gates).sort((a, b) => Number(isHidden(a)) - Number(isHidden(b)));
}

/** A mistyped path would hide nothing, and nobody would notice. */
export async function requireHiddenPaths(objects: ObjectReader, tree: string, gates: Gate[]): Promise<void> {
  for (const pattern of new Set(gates.flatMap(({ hidden = [] }) => hidden))) {
    if ((await findHidden(objects, tree, [pattern])).size > 0) continue;
    throw new Failure(
      "needs_context",
      `A gate hides ${pattern}, but the snapshot has no such file. The path starts at the repository's root, follows no link, and must not be one that git ignores.`,
    );
  }
}

/** Patterns that guard less than their writer may think, as they would match elsewhere in a .gitignore or are mistyped. */
export async function narrowPatterns(objects: ObjectReader, tree: string, patterns: string[]): Promise<string[]> {
  const notes: string[] = [];
  const matches = async (pattern: string): Promise<number> => (await findHidden(objects, tree, [pattern])).size;
  for (const pattern of distinct(patterns)) {
    if (!/[*?[{]/.test(pattern)) {
      if ((await matches(pattern)) === 0) notes.push(`${pattern} guards nothing yet: the snapshot has no such path.`);
    } else if (!pattern.includes("/") && (await matches(`**/${pattern}`)) > (await matches(pattern))) {
      notes.push(`${pattern} guards only files at the root. For those in folders too, write **/${pattern}`);
    }
  }
  return notes;
}

/** A caller's hidden gate also hides each task file in the tree that spells it out. */
export async function hidingTaskFiles(objects: ObjectReader, oid: string, gates: Gate[]): Promise<Gate[]> {
  if (!gates.some(isHidden)) return gates;
  const files: { path: string; gates: string[] }[] = [];
  for await (const [path, blob] of documentsIn(new Tree(objects, oid))) {
    const found = gatesIn(await objects.head(blob, MAX_DOCUMENT_BYTES + 1));
    if (found.length > 0) {
      files.push({
        path: Buffer.from(path, "latin1").toString(),
        gates: found.filter(isHidden).map(({ argv }) => canonicalJson(argv)),
      });
    }
  }
  return gates.map((gate) => {
    const paths = files.filter((file) => file.gates.includes(canonicalJson(gate.argv))).map(({ path }) => path);
    return gate.hidden ? { ...gate, hidden: distinct([...gate.hidden, ...paths]) } : gate;
  });
}

async function* documentsIn(tree: Tree, folder: RawPath = ""): AsyncGenerator<[path: RawPath, oid: string]> {
  for (const [name, { mode, oid }] of await tree.list(folder)) {
    const path = folder ? `${folder}/${name}` : name;
    if (mode === TREE_MODE) yield* documentsIn(tree, path);
    else if (mode.startsWith("100") && /\.(ya?ml|json)$/i.test(name) && path !== POLICY_FILE) yield [path, oid];
  }
}

function gatesIn(bytes: Buffer): Gate[] {
  // Without its NULs, UTF-16 reads as ASCII.
  const text = bytes.toString("latin1").replaceAll("\0", "");
  if (!text.includes("gates") || !text.includes("hidden")) return [];
  try {
    return parseBytes("", bytes, GatesOfFile);
  } catch {
    return [];
  }
}
