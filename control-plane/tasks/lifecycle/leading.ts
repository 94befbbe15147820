import type { Actor } from "../../../proto/actor.js";
import type { Review } from "../../../proto/review.js";
import { isPart } from "../../../proto/tree.js";
import type { Ending } from "../../endings.js";
import { lacksPlanApproval, MAX_RETURNS } from "../../review/authority.js";
import { sentBack } from "../../review/explain.js";
import * as explain from "../../tree/explain.js";
import { afterApproval } from "./approval.js";
import type { Move, Step } from "./move.js";

// The part of the lifecycle in which a route is the lead. It works in turns, and holds no sandbox between them.

/** `lead` is who approves, if the turn did, or why that cannot count. */
export function afterLeadTurn(move: Move, report: string, lead: Actor | Ending | undefined): Step {
  const { task } = move.set({ worker_summary: report || null });
  const { outcome, idle } = task.fanout?.lead ?? {};
  if (outcome === "nothing") return idle ? move.end(explain.idleLead(task)) : move.lead({ idle: true }).callLead();
  move.lead({ idle: false, outcome: "nothing" });
  if (outcome === "approves" && lead) return "status" in lead ? move.end(lead) : afterLeadApproval(move, lead);

  move.startOver().set({ setback: undefined });
  if (task.phase === "plan") move.leave("passed", "plan_check");
  else if (task.phase === "lead_review") move.leave("failed", "work");
  if (lacksPlanApproval(move.task)) return move.leave(null, "plan_check").review("plan");
  return startWork(task.phase === "plan" ? move.leave("skipped", "work") : move);
}

export function startWork(move: Move): Step {
  return move.lead({ fixed: true }).awaitChildren();
}

function afterLeadApproval(move: Move, by: Actor): Step {
  const { task } = move;
  if (isPart(task)) {
    move.leave("passed", "final_check").set({ message: explain.partPassed(task) });
    return move.stay();
  }
  const step = afterApproval(move.set({ waiting_for: "approval" }), { binding: String(task.binding), by });
  return "refused" in step ? move.end(step.refused) : step;
}

/** Nobody is there to amend the plan but its lead, which gets as many chances as a worker does. */
export function afterPlanReturned(move: Move, review: Review): Step {
  const { reviews = [], revisions } = move.task;
  const returns = reviews.filter(({ checkpoint, decision }) => checkpoint === "plan" && decision === "revise");
  if (returns.length > MAX_RETURNS + revisions.length) return move.end(sentBack(move.task, review));
  return move.leave("failed", "plan").callLead();
}

/** The caller has spoken. If the lead finds nothing to change, its subtasks go on as they are. */
export function afterCallerSpoke(move: Move, outcome: "failed" | null): Step {
  const { subtasks = [], lead } = move.task.fanout ?? {};
  return move
    .lead({ turns: 0, fixed: false, idle: false })
    .leave(outcome, lead?.spec ? "work" : "plan")
    .callLead(subtasks.length > 0 ? "directed" : "nothing");
}
