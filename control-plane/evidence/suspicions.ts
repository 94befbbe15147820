import { TREE_MODE, GITLINK, type ObjectReader } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import type { Finding, SealedDelta } from "../../proto/delta.js";
import { fromRaw, toRaw } from "../../proto/path.js";
import type { Basis } from "../../proto/task.js";
import { inspect } from "../audit/inspect.js";
import type { Files } from "../audit/patch.js";
import { judged } from "./severity.js";

// Turns what looks like gaming the gates into findings.

export async function auditContent(
  objects: ObjectReader,
  { spec, policy }: Basis,
  delta: SealedDelta,
): Promise<Finding[]> {
  const [before, after] = [filesOf(objects, delta.snapshot_tree), filesOf(objects, delta.result_tree)];
  const suspicions = await inspect({ changes: delta.changes, before, after, gates: spec.gates });
  return suspicions.map((suspicion) => judged(policy, suspicion));
}

function filesOf(objects: ObjectReader, oid: string): Files {
  const tree = new Tree(objects, oid);
  return {
    async read(path, limit) {
      const entry = await tree.get(toRaw(path));
      return entry && entry.mode !== TREE_MODE && entry.mode !== GITLINK ? objects.head(entry.oid, limit) : undefined;
    },
    async list(folder) {
      const entries = [...(await tree.list(toRaw(folder)))];
      return entries.map(([name, { mode }]) => fromRaw(name) + (mode === TREE_MODE ? "/" : ""));
    },
  };
}
