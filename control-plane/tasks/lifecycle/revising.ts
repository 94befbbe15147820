import { isPerson, sameActor } from "../../../proto/actor.js";
import { Answer } from "../../../proto/answer.js";
import { isActive, stateOf, type Task } from "../../../proto/task.js";
import { isLed } from "../../../proto/tree.js";
import * as authority from "../../review/authority.js";
import * as verdicts from "../../review/explain.js";
import { startAgain } from "../../routing/ladder.js";
import { revisesNoWhole } from "../../tree/explain.js";
import * as explain from "./explain.js";
import * as fanning from "./fanning.js";
import * as leading from "./leading.js";
import type { Move, Transition } from "./move.js";
import { afterWord } from "./sitting.js";
import { steer, type Steering } from "./steering.js";

// The part of the lifecycle in which a caller sends a task back.

export interface Revised extends Steering {
  type: "revised";
  message: string;
  /** Counts the messages that a parent has passed on. */
  told?: number;
}

export function afterRevision(move: Move, { message, by, told, ...steering }: Revised): Transition {
  const { task } = move;
  const atPlan = task.phase === "plan_check";
  if (!isIdle(task) || !(task.route || atPlan)) return { refused: explain.cannotRevise(task) };
  // Another model's words would reach the worker and the reviewer with no check on who that model is.
  if (authority.isMax(task) && !sameActor(by, task.created_by) && (atPlan || !isPerson(by))) {
    return { refused: verdicts.notTheLead(task, by) };
  }
  steer(move, steering);
  if (task.parent && told) move.set({ parent: { ...task.parent, told } });
  if (fanning.isStalled(task)) return fanning.passOn(move, message, by);
  if (task.fanout?.council) return afterWord(move, task.fanout.council, message, by);
  if (task.fanout?.strategy === "separate") return { refused: revisesNoWhole(task) };
  if (atPlan && !isLed(task)) {
    const amended = (plan: string | null | undefined): string => [plan, message].filter(Boolean).join("\n\nAmended: ");
    return fanning
      .amend(move, amended)
      .set({ spec: { ...task.spec, plan: amended(task.spec.plan) } })
      .leave(null, "plan_check")
      .review("plan");
  }
  if (task.conflict) {
    move
      .rebase(task.conflict.basis, task.conflict.delta)
      .set({ resolving: [...(task.resolving ?? []), ...task.conflict.files] });
  }
  if (task.status === "provider_unavailable" || task.status === "transport_error") move.set(startAgain(task) ?? {});
  const answer = task.answer?.problems.length === 0 ? Answer.parse(task.answer) : undefined;
  const revisions = [...task.revisions, { message, question: task.question, by, answer }];
  move.set({ revisions, answer: answer ? undefined : task.answer }).startOver();
  const outcome = task.waiting_for ? "failed" : null;
  if (isLed(task)) return leading.afterCallerSpoke(move, outcome);
  return authority.lacksPlanApproval(move.task)
    ? move.leave(outcome, "plan_check").review("plan")
    : move.leave(outcome, "work").start();
}

export function isIdle(task: Task): boolean {
  const { applied, status } = task;
  return !isActive({ state: stateOf(task) }) && !applied && status !== "cancelled" && !authority.isRejected(task);
}
