import type { Review } from "../../../proto/review.js";
import { isLed } from "../../../proto/tree.js";
import type { Ending } from "../../endings.js";
import * as authority from "../../review/authority.js";
import * as verdicts from "../../review/explain.js";
import { isCurrent } from "../binding.js";
import { afterFinalCheck } from "./approval.js";
import { afterSealing } from "./auditing.js";
import * as leading from "./leading.js";
import type { Move, Step } from "./move.js";
import { afterCanary } from "./working.js";

// The part of the lifecycle that follows the reviewer's verdict, at either checkpoint.

export interface Reviewed {
  type: "reviewed";
  review: Review;
  /** Goes with a review that has no decision. */
  failure?: Ending;
}

export function afterReview(move: Move, { review, failure }: Reviewed): Step {
  const { reviewing, reviews = [] } = move.task;
  const { checkpoint, binding, decision } = review;
  const current = checkpoint === "plan" ? binding === authority.planBinding(move.task) : isCurrent(move.task, binding);
  move.set({ reviewing: undefined, delay: undefined });
  if (!current || checkpoint !== reviewing?.checkpoint) return move.end(verdicts.staleReview(move.task));
  const { task } = move.set({ reviews: [...reviews, review] });

  if (task.purpose === "canary") return failure ? move.end(failure) : afterCanary(move);
  if (failure || decision === null) {
    const ending = verdicts.noVerdict(task, checkpoint, failure);
    // The evidence stands, so the lead can ask again without redoing any work.
    return move.end(ending, checkpoint === "final" ? { binding, approvals: task.approvals } : {});
  }
  if (checkpoint === "plan") {
    if (decision === "approve") return afterPlan(move.leave("passed", "work"));
    const mayMend = isLed(task) && task.replayed === undefined;
    return mayMend ? leading.afterPlanReturned(move, review) : move.end(verdicts.sentBack(task, review));
  }
  if (decision === "approve") return afterFinalCheck(move);
  if (authority.isRejected(task) || !task.route || task.replayed !== undefined) {
    return move.end(verdicts.sentBack(task, review));
  }
  move.startOver().leave("failed", "work");
  return isLed(task) ? move.callLead() : move.start();
}

export function afterPlan(move: Move): Step {
  const { route, replayed, fanout } = move.task;
  if (!route || replayed !== undefined) return afterSealing(move.leave("skipped", "audit"));
  if (isLed(move.task)) return leading.startWork(move);
  return fanout && !fanout.parts ? move.awaitChildren() : move.start();
}
