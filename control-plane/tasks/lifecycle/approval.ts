import type { Approval } from "../../../proto/evidence.js";
import { wantsAnswer } from "../../../proto/kind.js";
import { stateOf, type Task } from "../../../proto/task.js";
import { isLed } from "../../../proto/tree.js";
import { approved } from "../../answers/explain.js";
import * as authority from "../../review/authority.js";
import * as verdicts from "../../review/explain.js";
import { isCurrent } from "../binding.js";
import * as explain from "./explain.js";
import type { Move, Step, Transition } from "./move.js";

// The part of the lifecycle between green gates and `integrate`.

/** A caller's approval: the lead's verdict, a sign-off, one towards a quorum, or several of these. */
export function afterApproval(move: Move, { binding, by, member }: Omit<Approval, "at">): Transition {
  const { task, at } = move;
  const inFinalCheck = task.reviewing?.checkpoint === "final";
  const concluded = wantsAnswer(task) && task.phase === "integrate" && task.status === "ok";
  if (!task.waiting_for && !inFinalCheck && !awaitsReviewer(task) && !concluded) {
    return { refused: explain.nothingToApprove(task) };
  }
  if (authority.lacksPlanApproval(task)) return { refused: verdicts.planNotApproved(task) };
  if (!isCurrent(task, binding)) return { refused: explain.staleBinding(task, binding) };
  // An approval from before receipts has no list, and is signed when it is repeated.
  if (task.approval && (task.approvals ?? member)) return move.stay();
  const approval = { binding, by, at, ...(member && { member }) };
  const signer = authority.isRefusedSigner(task, approval);
  const approvals = authority.withApproval(task, approval);
  if (signer || !authority.mayApprove(task, approval)) {
    // Its lead has approved, and is not there to ask again. A member who asks is listed, and so has no last word.
    if (isLed(task) && awaitsReviewer(task)) {
      return move
        .set(member ? { approvals } : {})
        .leave(null, "final_check")
        .review("final");
    }
    return { refused: signer ? verdicts.mayNotSign(task, by) : verdicts.mayNotApprove(task, by) };
  }
  if (approvals !== task.approvals) move.set({ approvals });
  if (inFinalCheck) return move.stay();
  if (task.approval) return move.countersign(approval).stay();
  if (awaitsReviewer(task)) return move.leave(null, "final_check").review("final");
  if (task.phase === "final_check") return afterFinalCheck(move);
  if (concluded) move.leave(null, "lead_review");
  if (!authority.leadVerdict(move.task)) return move.wait("approval");
  move.leave("passed", "final_check");
  return authority.isMax(task) ? move.review("final") : afterFinalCheck(move);
}

/** The one way to `integrate`. */
export function afterFinalCheck(move: Move): Step {
  const { task } = move;
  const verdict = authority.leadVerdict(task);
  if (!verdict || (authority.isMax(task) && !authority.finalApproval(task))) {
    return move.end(verdicts.staleReview(task));
  }
  if (authority.awaitsOthers(task)) return move.wait("approval");
  const checked =
    authority.isMax(task) ||
    authority.rulesOf(task).some(({ sign_off }) => sign_off) ||
    authority.talliesOf(task).length > 0;
  move.countersign(verdict).leave(checked ? "passed" : "skipped", "integrate");
  return wantsAnswer(task) ? move.conclude(approved(task)) : move.wait("apply");
}

/** The final check ended with no verdict, and may be asked for again. */
export function awaitsReviewer(task: Task): boolean {
  return task.phase === "final_check" && task.binding !== null && stateOf(task) === "ended";
}
