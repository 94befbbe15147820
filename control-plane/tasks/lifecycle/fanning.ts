import type { Actor } from "../../../proto/actor.js";
import type { Council } from "../../../proto/council.js";
import type { DeltaSummary } from "../../../proto/delta.js";
import type { Gate } from "../../../proto/gate.js";
import { causeOf } from "../../../proto/status.js";
import type { Basis, Task } from "../../../proto/task.js";
import { isLed, type Leading, type Needs, type Part, type Subtask } from "../../../proto/tree.js";
import type { Ending } from "../../endings.js";
import { lacksPlanApproval } from "../../review/authority.js";
import * as explain from "../../tree/explain.js";
import type { Move, Step, Transition } from "./move.js";
import { afterSitting, lacksQuorum } from "./sitting.js";
import { steer, type Steering } from "./steering.js";

// The part of the lifecycle in which a task's children do its work.

/** Each was decided on the fan-out as it stood at `epoch`. */
export type Replanned = {
  type: "replanned";
  epoch: number;
  subtasks: Subtask[];
  lead?: Leading;
  council?: Council;
  needs?: Needs;
} & Partial<Respec>;
export interface Combined {
  type: "combined";
  epoch: number;
  delta: DeltaSummary;
  parts: Part[];
  /** Those who revised the parts. */
  revised_by?: Actor[];
  /** For the best of several: why it was chosen, and what its worker said. */
  choice?: { reason: string; summary: string | null };
}
/** No child is at work, and there is nothing to combine. With the status `ok`, that is the end of the task. */
export interface Rested {
  type: "rested";
  epoch: number;
  ending: Ending | { status: "ok"; message: string };
  failed: string[];
  asking: string[];
}
export type FanEvent =
  Replanned | Combined | Rested | { type: "resumed" } | { type: "stopped" } | ({ type: "rerun" } & Steering);

/** What follows from a change of subtasks, or of a lead's spec. */
export interface Respec {
  basis: Basis;
  own_gates: Gate[];
}

export function afterReplanning(move: Move, { subtasks, lead, council, needs, basis, own_gates }: Replanned): Step {
  if (basis) move.set({ spec: basis.spec, policy: basis.policy, environment: basis.environment, own_gates });
  if (council) move.fan({ council });
  move.fan({ subtasks }).lead(lead ?? {});
  if (needs) move.fan({ needs });
  return move.task.fanout?.state === "awaiting" ? resume(move) : move.stay();
}

/** Takes the children's change as the task's own, which is then audited and gated like any other. */
export function adopt(move: Move, { delta, parts, revised_by, choice }: Combined): Move {
  const { routing, invocations_started } = move.task;
  steer(move, { revised_by })
    .fan({ state: "idle", parts })
    .set({ delta, invocations_started: invocations_started + 1 });
  if (!choice || !routing) return move;
  // The winner's route is the one that a revision goes to.
  const route = routing.ladder.find(({ name }) => name === parts[0]?.route) ?? move.task.route;
  const reason = { step: "picked", route: parts[0]?.route ?? null, reason: choice.reason };
  return move.set({
    route,
    worker_summary: choice.summary,
    routing: { ...routing, ahead: [], reasons: [...routing.reasons, reason] },
  });
}

export function afterRest(move: Move, { ending, failed, asking }: Rested): Step {
  if (isLed(move.task)) {
    const noChildsFault = ending.status !== "ok" && failed.length + asking.length === 0;
    const setback = noChildsFault ? causeOf(ending) : undefined;
    return move.fan({ state: "idle" }).set({ setback }).callLead();
  }
  if (ending.status !== "ok") return move.fan({ state: "stalled", failed, asking }).end(ending);
  if (move.task.fanout?.council) return afterSitting(move, move.task.fanout.council);
  return move.fan({ state: "idle" }).leave("passed", "lead_review").conclude(ending.message);
}

export function isStalled({ fanout, status }: Task): boolean {
  return fanout?.state === "stalled" && status !== "cancelled";
}

/** Back to its children, by way of the reviewer if the plan has changed. */
export function resume(move: Move): Step {
  if (move.task.fanout?.state === "awaiting" && !lacksPlanApproval(move.task)) return move.tend().stay();
  if (!lacksPlanApproval(move.task)) return move.leave(null, "work").awaitChildren();
  return move.fan({ state: "idle" }).leave(null, "plan_check").review("plan");
}

/** A new child for each subtask that failed. Those that passed stand. */
export function afterRerun(move: Move, steering: Steering): Transition {
  const { task } = move;
  if (!task.fanout || !isStalled(task)) return { refused: explain.cannotRerun(task) };
  const tooFew = lacksQuorum(task);
  if (tooFew) return tooFew;
  const { failed = [], asking = [] } = task.fanout;
  return resume(
    edit(steer(move, steering), [...failed, ...asking], (subtask) =>
      subtask.dropped ? subtask : { ...subtask, round: subtask.round + 1, messages: [], problem: undefined },
    ),
  );
}

/** A revision of a stalled task is for the children that asked, or else for those that failed. */
export function passOn(move: Move, message: string, by: Actor): Transition {
  const { failed = [], asking = [], subtasks = [] } = move.task.fanout ?? {};
  const names = (asking.length > 0 ? asking : failed).filter(
    (name) => !subtasks.find(({ input }) => input.name === name)?.problem,
  );
  if (names.length === 0) return { refused: explain.nobodyToTell(move.task) };
  steer(move, { revised_by: [by] });
  return resume(edit(move, names, (subtask) => ({ ...subtask, messages: [...subtask.messages, message] })));
}

/** What is added to the plan before any child has started is added to each of theirs. */
export function amend(move: Move, amended: (plan: string | null | undefined) => string): Move {
  const { fanout } = move.task;
  if (!fanout) return move;
  const subtasks = fanout.subtasks.map((each) => ({
    ...each,
    input: { ...each.input, plan: amended(each.input.plan) },
  }));
  return move.fan({ subtasks });
}

function edit(move: Move, names: string[], change: (subtask: Subtask) => Subtask): Move {
  const subtasks = move.task.fanout?.subtasks.map((each) => (names.includes(each.input.name) ? change(each) : each));
  return move.fan({ subtasks });
}
