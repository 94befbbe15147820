import type { Actor } from "../../../proto/actor.js";
import type { DeltaSummary } from "../../../proto/delta.js";
import type { InvocationResult } from "../../../proto/invocation.js";
import { wantsAnswer } from "../../../proto/kind.js";
import type { Pause } from "../../../proto/routing.js";
import { isLed } from "../../../proto/tree.js";
import type { Ending } from "../../endings.js";
import type { FailedCall } from "../../gateway/failures.js";
import { describePause } from "../../gateway/pauses.js";
import * as verdicts from "../../review/explain.js";
import { aroundPauses, earlierOutages, fallThrough } from "../../routing/ladder.js";
import { afterAnswer } from "./answering.js";
import { afterSealing } from "./auditing.js";
import * as explain from "./explain.js";
import * as leading from "./leading.js";
import { hasAgent, type Move, type Step, type Transition } from "./move.js";

// The part of the lifecycle in which an agent is queued, or at work.

export interface Finished {
  type: "finished";
  invocation: string;
  result: InvocationResult;
  failedCall: FailedCall | null;
  /** Why the models that answered the worker rule out its reviewer. */
  dependence?: Ending;
  /** For the turn in which a lead on the fleet approves. */
  lead?: Actor | Ending;
}

export function afterPause(move: Move, pauses: Pause[]): Step {
  const way = aroundPauses(move.task, pauses);
  if (!way) return move.stay();
  if ("route" in way) return move.revoke().set(way).start();
  if (move.task.purpose === "canary") {
    return move.revoke().end({ status: "provider_unavailable", message: `Not sent: ${describePause(way)}.` });
  }
  return move.set({ delay: { reason: `Waiting: ${describePause(way)}.`, until: way.until } }).stay();
}

/** A sandbox hands over one delta at most. A verifier, a lead and a worker that only reads have none. */
export function afterCapture(move: Move, invocation: string, delta: DeltaSummary): Transition {
  const { task } = move;
  const leads = isLed(task) && hasAgent(task);
  if (task.phase === "gate" || wantsAnswer(task) || leads || task.delta?.invocation === invocation) {
    return { refused: explain.STALE_REPORT };
  }
  return move.set({ delta: { ...delta, invocation } }).stay();
}

export function afterWork(move: Move, { invocation, result, failedCall, dependence, lead }: Finished): Step {
  const { task } = move;
  if (dependence) return move.end(verdicts.cannotGoOn(task, dependence));
  const delta = task.delta?.invocation === invocation ? task.delta : null;
  const answer = task.answer?.invocation === invocation ? task.answer : undefined;
  const didNothing = answer ? answer.problems.length > 0 : !delta || delta.result_tree === task.start_tree;

  // Agents exit 0 on some provider failures, so the gateway's record outranks theirs. Gemini CLI does so mid-work.
  const doubtful = didNothing || task.route?.agent === "gemini";
  const blameProvider = result.outcome === "agent_failed" || (result.outcome === "completed" && doubtful);
  if (failedCall && (blameProvider || failedCall.status === "budget_exceeded")) {
    // The claim finds the pause, and a way around it.
    if (failedCall.blames === "paused") return move.start();
    const shift = failedCall.blames && fallThrough(task, failedCall);
    if (shift) return move.set(shift).start();
    return move.end(
      explain.withNextStep(task, {
        ...failedCall,
        message: (failedCall.blames ? earlierOutages(task) : "") + failedCall.message,
      }),
    );
  }
  if (result.outcome === "question") {
    return move.set({ question: result.message }).end(explain.question(task, result.message));
  }
  if (result.outcome !== "completed") return move.end(explain.stopped(task, result.outcome, result.message));
  if (task.purpose === "canary") return afterCanary(move.set({ worker_summary: result.message }));
  if (isLed(task)) return leading.afterLeadTurn(move, result.message, lead);
  if (answer) return afterAnswer(move);
  if (!delta) return move.end(explain.stopped(task, "agent_failed", "it handed over no work"));

  return afterSealing(move.set({ worker_summary: result.message || null }).leave("passed", "audit"));
}

/** A canary is over once it is answered. It leaves nothing to check or approve. */
export function afterCanary(move: Move): Step {
  return move.leave("passed", move.task.phase).set({ message: "The canary was answered." }).stay();
}
