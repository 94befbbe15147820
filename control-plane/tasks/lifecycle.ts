import type { Actor } from "../../proto/actor.js";
import type { Answer } from "../../proto/answer.js";
import type { DeltaSummary } from "../../proto/delta.js";
import type { Push } from "../../proto/forge.js";
import { wantsAnswer } from "../../proto/kind.js";
import type { Pause } from "../../proto/routing.js";
import { stateOf, type Brief, type Task, type Warning } from "../../proto/task.js";
import { isLed } from "../../proto/tree.js";
import * as authority from "../review/authority.js";
import { STALE_PLAN } from "../tree/explain.js";
import { afterApproval, awaitsReviewer } from "./lifecycle/approval.js";
import { afterSealing, afterSetup, refusalsOf } from "./lifecycle/auditing.js";
import { afterApply, afterPush } from "./lifecycle/delivering.js";
import * as explain from "./lifecycle/explain.js";
import * as fanning from "./lifecycle/fanning.js";
import { afterGates } from "./lifecycle/gating.js";
import { afterLoss, type Lost } from "./lifecycle/losing.js";
import { hasAgent, Move, type Step, type Transition } from "./lifecycle/move.js";
import { afterRefresh, type Refreshed } from "./lifecycle/refreshing.js";
import { afterPlan, afterReview, type Reviewed } from "./lifecycle/reviewing.js";
import { afterRevision, type Revised } from "./lifecycle/revising.js";
import { takesNoApproval } from "./lifecycle/sitting.js";
import { afterCapture, afterPause, afterWork, type Finished } from "./lifecycle/working.js";

// The whole life of a task, as one pure function. It reads no clock, database or container.

export type Event =
  | { type: "claimed"; invocation: string; runner: string }
  | { type: "sealed"; invocation: string; delta: DeltaSummary }
  | { type: "answered"; invocation: string; answer: Answer }
  | Finished
  | Reviewed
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
      return afterCapture(move, event.invocation, event.delta);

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
      return afterApply(move, event.binding);

    case "pushed":
      return afterPush(move, event.push);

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
