import { bindingOf } from "../../../proto/evidence.js";
import * as explain from "../../answers/explain.js";
import { awaitsOthers, isMax } from "../../review/authority.js";
import { evidenceOf } from "../binding.js";
import type { Move, Step } from "./move.js";

// The part of the lifecycle that follows the work of a task that only reads. Its checks are its audit, and it has no gate.

export function afterAnswer(move: Move): Step {
  const evidence = evidenceOf(move.leave("passed", "audit").task);
  if (!evidence) return move.tryAgain(explain.failedChecks(move.task));
  const { task } = move
    .set({ binding: bindingOf(evidence) })
    .leave("passed", "gate")
    .leave("skipped", "lead_review");
  if (isMax(task) || awaitsOthers(task)) return move.wait("approval");
  // Nothing lands, so nobody has to approve it. Its lead still can, for a receipt.
  return move.leave("skipped", "final_check").leave("skipped", "integrate").conclude(explain.answered(task));
}
