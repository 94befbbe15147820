import { deltaHashes, SealedDelta, type DeltaSummary } from "../../proto/delta.js";
import { wantsAnswer } from "../../proto/kind.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { HttpFailure } from "../errors.js";
import type { Tx } from "../prisma/database.js";
import type { TaskTransaction } from "../tasks/transaction.js";
import type { NewDelta } from "./sealing.js";

export async function storeDelta(
  { tx, task }: TaskTransaction,
  name: string,
  { delta, pack, summary }: NewDelta,
): Promise<DeltaSummary> {
  await tx.delta.createMany({ data: [{ invocationId: name, taskId: task.id, document: JSON.stringify(delta), pack }] });
  return { ...summary, invocation: name };
}

export async function loadDelta(db: Tx, task: Task, invocation: string | undefined): Promise<SealedDelta> {
  if (wantsAnswer(task)) {
    throw new HttpFailure(404, `Task ${task.id} gives an answer, and no change.\nNext: countersign show ${task.id}`);
  }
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
