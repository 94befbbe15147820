import { deltaHashes, SealedDelta, type DeltaSummary } from "../../proto/delta.js";
import { Failure } from "../../proto/status.js";
import type { Bytes } from "../../proto/streams.js";
import type { Task } from "../../proto/task.js";
import { HttpFailure } from "../errors.js";
import { readLeased, withLease, type Lease } from "../fleet/leases.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { audit } from "./audit.js";
import { parseCapture } from "./capture.js";
import { seal } from "./seal.js";

/** Seals, audits and stores a worker's capture. The first one of an invocation stands; a repeat changes nothing. */
export async function receiveCapture(services: Services, lease: Lease, capture: Bytes): Promise<void> {
  const { task, manifest } = await readLeased(services.db, lease);
  if (manifest.kind !== "worker") throw new HttpFailure(403, "Only a worker has a delta.");
  const captured = await parseCapture(capture, manifest.limits.delta_mb);
  const { repository, tree, filled = tree } = task.snapshot;
  const bare = await services.repositories.open(repository, [tree, filled]);
  using objects = bare.objects();
  const { delta, pack, refused } = await seal(objects, task.snapshot, captured);
  const packHash = await services.repositories.addDelta(repository, pack, delta.result_tree);

  const lines = await bare.lineCounts(tree, delta.result_tree);
  const summary: DeltaSummary = {
    ...deltaHashes(delta),
    invocation: manifest.id,
    result_tree: delta.result_tree,
    files: delta.changes.map(({ path, before, after }) => ({
      path,
      change: !before ? "added" : after ? "modified" : "deleted",
      ...(lines.get(path) ?? { added: null, removed: null }),
    })),
    findings: [...refused, ...audit(task, delta.changes)],
  };
  await withLease(services, lease, async (change) => {
    if (change.task.delta?.invocation === manifest.id) return;
    await change.tx.delta.createMany({
      data: [{ invocationId: manifest.id, taskId: task.id, document: JSON.stringify(delta), pack: packHash }],
    });
    await change.dispatch({ type: "sealed", invocation: manifest.id, delta: summary });
  });
}

export async function loadDelta(db: Tx, task: Task, invocation: string | undefined): Promise<SealedDelta> {
  const row =
    invocation === undefined
      ? null
      : await db.delta.findFirst({ where: { invocationId: invocation, taskId: task.id } });
  if (!row) {
    throw new HttpFailure(
      404,
      `Task ${task.id} has no ${invocation ? `delta ${invocation}` : "sealed delta"}.\nNext: countersign show ${task.id}`,
    );
  }
  return SealedDelta.parse(JSON.parse(row.document));
}

/** The latest delta, provided that it still has the hashes that the task recorded. */
export async function loadCurrentDelta(db: Tx, task: Task): Promise<SealedDelta> {
  const delta = await loadDelta(db, task, task.delta?.invocation);
  const intact = deltaHashes(delta).projected_task_patch_hash === task.delta?.projected_task_patch_hash;
  if (!intact || delta.result_tree !== task.delta?.result_tree || delta.snapshot_tree !== task.snapshot.tree) {
    throw new Failure(
      "approval_stale",
      `The stored delta of task ${task.id} is not the one that was sealed.\nNext: run the task again`,
    );
  }
  return delta;
}
