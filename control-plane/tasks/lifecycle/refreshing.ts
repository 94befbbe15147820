import type { DeltaSummary } from "../../../proto/delta.js";
import type { Basis, ConflictedFile, Task } from "../../../proto/task.js";
import { isPart } from "../../../proto/tree.js";
import * as authority from "../../review/authority.js";
import { nextName } from "../names.js";
import { afterSealing, refusalsOf } from "./auditing.js";
import * as explain from "./explain.js";
import type { Move, Transition } from "./move.js";
import { isIdle } from "./revising.js";
import { steer, type Steering } from "./steering.js";

// The part of the lifecycle in which a task's delta is replayed on a new snapshot.

export interface Refreshed extends Steering {
  type: "refreshed";
  replaces: string;
  basis: Basis;
  delta: DeltaSummary;
  conflicts: ConflictedFile[];
}

export function afterRefresh(move: Move, event: Refreshed): Transition {
  const { task } = move;
  const { replaces, basis, delta, conflicts } = event;
  if (!canRefresh(task) || task.delta?.invocation !== replaces || delta.invocation !== nextName(task)) {
    return { refused: explain.cannotRefresh(task) };
  }
  move.set({ invocations_started: task.invocations_started + 1 });
  // The approval still holds for the old snapshot, which a push or an undo may yet want.
  if (conflicts.length > 0) return move.set({ conflict: { basis, delta, files: conflicts } }).stay();
  steer(move, event)
    .rebase(basis, delta)
    .startOver()
    .lead({ turns: 0 })
    .set({ replayed: replaces, attempt: task.attempt, routing: task.routing });
  const outcome = task.waiting_for ? "skipped" : null;
  return authority.lacksPlanApproval(move.task) && refusalsOf(move.task).length === 0
    ? move.leave(outcome, "plan_check").review("plan")
    : afterSealing(move.leave(outcome, "audit"));
}

export function canRefresh(task: Task): boolean {
  // A replay would only put the same lines to the reviewer again.
  const sentBack = task.status === "review_revise" && task.phase === "final_check";
  return isIdle(task) && !sentBack && !isPart(task) && Boolean(task.delta?.files.length);
}
