import type { Finding } from "../../../proto/delta.js";
import { findingsOf, type Task } from "../../../proto/task.js";
import * as authority from "../../review/authority.js";
import { isAudited } from "../binding.js";
import * as explain from "./explain.js";
import type { Move, Step } from "./move.js";
import type { Finished } from "./working.js";

// The part of the lifecycle between a sealed delta and its gates.

/** The audit. A delta that changes dependencies stays here until set-up has written its lock files. */
export function afterSealing(move: Move): Step {
  const { task } = move.set({ setback: undefined });
  const { files = [], update_problem } = task.delta ?? {};
  const refusals = refusalsOf(task);
  // Kept with the delta, so that the caller and the next packet have them.
  if (task.delta) {
    move.set({ delta: { ...task.delta, findings: [...task.delta.findings, ...authority.beyondLite(task)] } });
  }
  if (refusals.length > 0) return move.end(explain.refusedPaths(task, refusals));
  if (files.length === 0) return move.end(explain.emptyDelta(task));
  if (update_problem !== undefined) return afterSetback(move, "update_failed", update_problem);
  return isAudited(task) ? move.leave("passed", "gate").start() : move.start();
}

export function refusalsOf(task: Task): Finding[] {
  return [...findingsOf(task).filter(({ severity }) => severity === "refuse"), ...authority.beyondLite(task)];
}

/** The delta kept the gates from running, which is as much the worker's to mend as a red one. */
export function afterSetback(move: Move, outcome: "update_failed" | "service_failed", cause: string): Step {
  return move.set({ setback: cause }).tryAgain(explain.stopped(move.task, outcome, cause));
}

export function afterSetup(move: Move, { invocation, result }: Finished): Step {
  const { task } = move;
  if (result.outcome === "update_failed") return afterSetback(move, result.outcome, result.message);
  if (result.outcome !== "completed") return move.end(explain.stopped(task, result.outcome, result.message));
  if (task.delta?.invocation !== invocation || task.delta.update?.locked === false) {
    return move.end(explain.stopped(task, "sandbox_unavailable", "Set-up handed over no lock file."));
  }
  return afterSealing(move);
}
