import { bindingOf } from "../../../proto/evidence.js";
import { isLed, isPart } from "../../../proto/tree.js";
import { auditLostTests } from "../../evidence/severity.js";
import * as authority from "../../review/authority.js";
import * as verdicts from "../../review/explain.js";
import { partPassed } from "../../tree/explain.js";
import { evidenceOf } from "../binding.js";
import { afterSetback, refusalsOf } from "./auditing.js";
import * as explain from "./explain.js";
import type { Move, Step } from "./move.js";
import type { Finished } from "./working.js";

// The part of the lifecycle that follows the verifier.

export function afterGates(move: Move, { invocation, result }: Finished): Step {
  const { delta, verification: earlier } = move.task;
  if (result.outcome === "service_failed") return afterSetback(move, result.outcome, result.message);
  if (result.outcome !== "completed") return move.end(explain.stopped(move.task, result.outcome, result.message));
  if (!delta || result.image === null) return move.end(explain.unfinishedGates(move.task));
  const findings = result.lost_tests && auditLostTests(move.task.policy, result.lost_tests);
  move.set({
    verification: { invocation, delta: delta.invocation, image: result.image, gates: result.gates, findings },
  });
  const refusals = refusalsOf(move.task);
  if (refusals.length > 0) return move.end(explain.refusedPaths(move.task, refusals));
  if (authority.lacksPlanApproval(move.task)) return move.end(verdicts.planNotApproved(move.task));

  const evidence = evidenceOf(move.task);
  if (evidence) {
    // With no binding, nothing of a benchmark or a canary can be approved, and none is ever left waiting.
    if (move.task.purpose) {
      return move.leave("passed", "lead_review").set({ message: explain.BENCH_PASSED }).stay();
    }
    move.set({ binding: isPart(move.task) ? null : bindingOf(evidence) }).leave("passed", "lead_review");
    if (isLed(move.task)) return move.callLead();
    return isPart(move.task) ? move.set({ message: partPassed(move.task) }).stay() : move.wait("approval");
  }

  const red = result.gates.find(({ outcome }) => outcome !== "passed");
  if (!red) return move.end(explain.unfinishedGates(move.task));
  // A missing program may be the worker's own slip, so it gets one chance. No attempt can install one.
  const stillMissing = red.outcome === "missing" && earlier?.gates.at(-1)?.detail === red.detail;
  const ending = explain.redGate(move.task, red);
  return stillMissing ? move.end(ending) : move.tryAgain(ending);
}
