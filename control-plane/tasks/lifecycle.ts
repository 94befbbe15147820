import type { Actor } from "../../proto/actor.js";
import type { Answer } from "../../proto/answer.js";
import type { DeltaSummary } from "../../proto/delta.js";
import { bindingOf } from "../../proto/evidence.js";
import type { Push } from "../../proto/forge.js";
import { canonicalJson } from "../../proto/hash.js";
import type { InvocationResult } from "../../proto/invocation.js";
import { wantsAnswer } from "../../proto/kind.js";
import type { Review } from "../../proto/review.js";
import type { Pause } from "../../proto/routing.js";
import { stateOf, type Brief, type Task, type Warning } from "../../proto/task.js";
import { isLed, isPart } from "../../proto/tree.js";
import { auditLostTests } from "../evidence/suspicions.js";
import type { FailedCall } from "../gateway/failures.js";
import { describePause } from "../gateway/pauses.js";
import * as authority from "../review/authority.js";
import * as verdicts from "../review/explain.js";
import { aroundPauses, earlierOutages, fallThrough } from "../routing/ladder.js";
import { takesNoApproval } from "../tree/council/moves.js";
import { partPassed, STALE_PLAN } from "../tree/explain.js";
import { afterAnswer } from "./answering.js";
import { afterApproval, afterFinalCheck, awaitsReviewer } from "./approval.js";
import { afterSealing, afterSetback, refusalsOf } from "./auditing.js";
import { evidenceOf, isApproved, isCurrent } from "./binding.js";
import * as explain from "./explain.js";
import type { Ending } from "./explain.js";
import * as fanning from "./fanning.js";
import * as leading from "./leading.js";
import { afterLoss, type Lost } from "./losing.js";
import { hasAgent, Move, type Step, type Transition } from "./move.js";
import { afterRefresh, type Refreshed } from "./refreshing.js";
import { afterRevision, type Revised } from "./revising.js";

// The whole life of a task, as one pure function. It reads no clock, database or container.

export type Event =
  | { type: "claimed"; invocation: string; runner: string }
  | { type: "sealed"; invocation: string; delta: DeltaSummary }
  | { type: "answered"; invocation: string; answer: Answer }
  /** `dependence` says why the models that answered the worker rule out its reviewer. */
  | {
      type: "finished";
      invocation: string;
      result: InvocationResult;
      failedCall: FailedCall | null;
      dependence?: Ending;
      /** For the turn in which a lead on the fleet approves. */
      lead?: Actor | Ending;
    }
  /** `failure` goes with a review that has no decision. */
  | { type: "reviewed"; review: Review; failure?: Ending }
  /** Its queued worker's provider is among these. */
  | { type: "paused"; invocation: string; pauses: Pause[] }
  /** A null reason says that the wait is over. */
  | { type: "delayed"; reason: string | null }
  | { type: "warned"; warning: Warning }
  | { type: "budgeted"; budget_micro_usd: number; by: Actor }
  | Lost
  | { type: "released"; invocation: string }
  | ({ type: "approved"; binding: string } & authority.Approver)
  | Revised
  | Refreshed
  | { type: "applied"; binding: string; by: Actor }
  | { type: "pushed"; push: Push; by: Actor }
  | { type: "cancelled"; by: Actor }
  | fanning.FanEvent;

export function unstarted(brief: Brief, authored: DeltaSummary | null = null): Task {
  return {
    ...brief,
    version: 1,
    status: "ok",
    message: "",
    phase: "resolve",
    phase_started_at: brief.created_at,
    phases: [],
    waiting_for: null,
    invocation: null,
    start_tree: brief.snapshot.tree,
    invocations_started: authored ? 1 : 0,
    losses: 0,
    attempt: 1,
    revisions: [],
    question: null,
    worker_summary: null,
    delta: authored,
    verification: null,
    binding: null,
    approval: null,
    applied: false,
  };
}

/** `authored` is the lead's own change, for a task with no worker. */
export function begin(brief: Brief, authored: DeltaSummary | null = null): Step {
  const task = unstarted(brief, authored);
  const move = new Move(task, brief.created_at)
    .leave("passed", "preflight")
    .leave("passed", "classify")
    .leave(brief.routing ? "passed" : "skipped", "recon")
    .leave(brief.from === undefined ? "skipped" : "passed", "plan");
  if (isLed(task)) return move.callLead();
  move.leave(brief.spec.plan === null ? "skipped" : "passed", "plan_check");
  // No reviewer is paid for a change that the audit refuses.
  const doomed = authored !== null && refusalsOf(task).length > 0;
  return authority.isMax(task) && !doomed ? move.review("plan") : afterPlan(move.leave("skipped", "work"));
}

export function transition(task: Task, event: Event, at: string): Transition {
  if ("invocation" in event && event.invocation !== task.invocation?.id) return { refused: explain.STALE_REPORT };
  if ("by" in event && event.by.kind === "runner") return { refused: explain.RUNNER_DECIDES_NOTHING };
  if ("epoch" in event && (event.epoch !== task.fanout?.epoch || task.status === "cancelled")) {
    return { refused: STALE_PLAN };
  }
  const move = new Move(task, at);

  switch (event.type) {
    case "claimed":
      return move
        .set({ invocation: { id: event.invocation, claimed: true }, message: explain.running(task), delay: undefined })
        .stay();

    case "paused":
      return afterPause(move, event.pauses);

    case "delayed":
      if (event.reason === (task.delay?.reason ?? null)) return move.stay();
      return move.set({ delay: event.reason === null ? undefined : { reason: event.reason } }).stay();

    case "warned":
      return move.set({ warnings: [...(task.warnings ?? []), event.warning] }).stay();

    case "budgeted":
      if (task.applied || task.status === "cancelled") return { refused: explain.cannotBudget(task) };
      return move.set({ budget_micro_usd: event.budget_micro_usd }).stay();

    case "sealed":
      if (
        task.phase === "gate" ||
        wantsAnswer(task) ||
        isLeading(task) ||
        task.delta?.invocation === event.invocation
      ) {
        return { refused: explain.STALE_REPORT };
      }
      return move.set({ delta: { ...event.delta, invocation: event.invocation } }).stay();

    case "answered":
      if (!wantsAnswer(task) || task.answer?.invocation === event.invocation) return { refused: explain.STALE_REPORT };
      return move.set({ answer: { ...event.answer, invocation: event.invocation } }).stay();

    case "released":
      return move.revoke().start();

    case "lost":
      return afterLoss(move, event);

    case "finished":
      move.set({ invocation: null, losses: 0, runners_lost: undefined, delay: undefined });
      if (task.phase === "audit") return afterSetup(move, event);
      return hasAgent(task) ? afterWork(move, event) : afterGates(move, event);

    case "reviewed":
      if (event.review.id !== task.reviewing?.id) return { refused: explain.STALE_REPORT };
      return afterReview(move, event);

    case "approved":
      return task.fanout?.council ? takesNoApproval(task) : afterApproval(move, event);

    case "revised":
      return afterRevision(move, event);

    case "refreshed":
      return afterRefresh(move, event);

    case "applied":
      if (!task.delta || !isApproved(task, event.binding)) {
        return { refused: explain.undeliverable(task, event.binding) };
      }
      if (task.applied) return move.stay();
      return move
        .leave("passed", "integrate")
        .set({ applied: true, waiting_for: null, message: explain.applied(task) })
        .stay();

    case "pushed":
      if (!isApproved(task, event.push.binding)) return { refused: explain.undeliverable(task, event.push.binding) };
      if (canonicalJson(task.push ?? null) === canonicalJson(event.push)) return move.stay();
      return move
        .leave(task.waiting_for ? "passed" : null, "integrate")
        .set({ push: event.push, waiting_for: null, message: explain.pushed(event.push) })
        .stay();

    case "cancelled":
      if (task.status === "cancelled") return move.stay();
      if (stateOf(task) === "ended" && !awaitsReviewer(task) && task.question === null) {
        return { refused: explain.alreadyEnded(task) };
      }
      if (task.fanout) move.fan({ state: "stopping" }).tend();
      return move.revoke().end(explain.cancelled(task, event.by), { question: null });

    case "replanned":
      return fanning.afterReplanning(move, event);

    case "combined":
      return afterSealing(fanning.adopt(move, event).leave("passed", "audit"));

    case "rested":
      return fanning.afterRest(move, event);

    case "resumed":
      return fanning.isStalled(task) ? fanning.resume(move) : move.stay();

    case "stopped":
      return task.fanout?.state === "stopping" ? move.fan({ state: "idle" }).stay() : move.stay();

    case "rerun":
      return fanning.afterRerun(move, event);
  }
}

type Finished = Extract<Event, { type: "finished" }>;

function afterPlan(move: Move): Step {
  const { route, replayed, fanout } = move.task;
  if (!route || replayed !== undefined) return afterSealing(move.leave("skipped", "audit"));
  if (isLed(move.task)) return leading.startWork(move);
  return fanout && !fanout.parts ? move.awaitChildren() : move.start();
}

function isLeading(task: Task): boolean {
  return isLed(task) && hasAgent(task);
}

/** A canary is over once it is answered. It leaves nothing to check or approve. */
function afterCanary(move: Move): Step {
  return move.leave("passed", move.task.phase).set({ message: "The canary was answered." }).stay();
}

function afterPause(move: Move, pauses: Pause[]): Step {
  const way = aroundPauses(move.task, pauses);
  if (!way) return move.stay();
  if ("route" in way) return move.revoke().set(way).start();
  if (move.task.purpose === "canary") {
    return move.revoke().end({ status: "provider_unavailable", message: `Not sent: ${describePause(way)}.` });
  }
  return move.set({ delay: { reason: `Waiting: ${describePause(way)}.`, until: way.until } }).stay();
}

function afterWork(move: Move, { invocation, result, failedCall, dependence, lead }: Finished): Step {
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

function afterSetup(move: Move, { invocation, result }: Finished): Step {
  const { task } = move;
  if (result.outcome === "update_failed") return afterSetback(move, result.outcome, result.message);
  if (result.outcome !== "completed") return move.end(explain.stopped(task, result.outcome, result.message));
  if (task.delta?.invocation !== invocation || task.delta.update?.locked === false) {
    return move.end(explain.stopped(task, "sandbox_unavailable", "Set-up handed over no lock file."));
  }
  return afterSealing(move);
}

function afterGates(move: Move, { invocation, result }: Finished): Step {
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

function afterReview(move: Move, { review, failure }: Extract<Event, { type: "reviewed" }>): Step {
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
