import { bound, type DeltaSummary } from "../../proto/delta.js";
import { bindingOf, type Actor, type Evidence } from "../../proto/evidence.js";
import type { Push } from "../../proto/forge.js";
import { canonicalJson } from "../../proto/hash.js";
import type { InvocationResult } from "../../proto/invocation.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import type { Basis, Brief, ConflictedFile, Task } from "../../proto/task.js";
import * as explain from "./explain.js";
import type { Ending } from "./explain.js";
import { Move, nextName, type Step } from "./move.js";

// The whole life of a task, as one pure function. It reads no clock, database or container.

export const MAX_LOSSES = 3;

export type Event =
  | { type: "claimed"; invocation: string; runner: string }
  | { type: "sealed"; invocation: string; delta: DeltaSummary }
  | { type: "finished"; invocation: string; result: InvocationResult; failedCall: Ending | null }
  | { type: "lost"; invocation: string; reason: string }
  | { type: "released"; invocation: string }
  | { type: "approved"; binding: string; by: Actor }
  | { type: "revised"; message: string; by: Actor }
  | { type: "refreshed"; replaces: string; basis: Basis; delta: DeltaSummary; conflicts: ConflictedFile[]; by: Actor }
  | { type: "applied"; binding: string; by: Actor }
  | { type: "pushed"; push: Push; by: Actor }
  | { type: "cancelled"; by: Actor };

/** A refused event changes nothing. */
export type Transition = Step | { refused: Ending };

export function begin(brief: Brief): Step {
  const at = brief.created_at;
  const task: Task = {
    ...brief,
    version: 1,
    status: "ok",
    message: "",
    phase: "resolve",
    phase_started_at: at,
    phases: [],
    waiting_for: null,
    invocation: null,
    start_tree: brief.snapshot.tree,
    invocations_started: 0,
    losses: 0,
    attempt: 1,
    revisions: [],
    question: null,
    worker_summary: null,
    delta: null,
    verification: null,
    binding: null,
    approval: null,
    applied: false,
  };
  return new Move(task, at)
    .leave("passed", "preflight")
    .leave("passed", "classify")
    .leave("skipped", "recon")
    .leave("skipped", "plan")
    .leave(brief.spec.plan === null ? "skipped" : "passed", "plan_check")
    .leave("skipped", "work")
    .start();
}

export function transition(task: Task, event: Event, at: string): Transition {
  if ("invocation" in event && event.invocation !== task.invocation?.id) return { refused: explain.STALE_REPORT };
  if ("by" in event && event.by.kind === "runner") return { refused: explain.RUNNER_DECIDES_NOTHING };
  const move = new Move(task, at);

  switch (event.type) {
    case "claimed":
      return move.set({ invocation: { id: event.invocation, claimed: true }, message: explain.running(task) }).stay();

    case "sealed":
      if (task.phase === "gate" || task.delta?.invocation === event.invocation) {
        return { refused: explain.STALE_REPORT };
      }
      return move.set({ delta: { ...event.delta, invocation: event.invocation } }).stay();

    case "released":
      return move.revoke().start();

    case "lost":
      move.revoke();
      if (task.losses >= MAX_LOSSES) return move.end(explain.keptLosing(task, event.reason));
      return move.set({ losses: task.losses + 1 }).start();

    case "finished":
      move.set({ invocation: null, losses: 0 });
      if (task.phase === "audit") return afterSetup(move, event);
      return task.phase === "work" ? afterWork(move, event) : afterGates(move, event);

    case "approved":
      if (!task.waiting_for) return { refused: explain.nothingToApprove(task) };
      if (!isCurrent(task, event.binding)) return { refused: explain.staleBinding(task, event.binding) };
      if (task.approval) return move.stay();
      return move
        .set({ approval: { binding: event.binding, by: event.by, at } })
        .leave("passed", "final_check")
        .leave("skipped", "integrate")
        .wait("apply");

    case "revised":
      if (task.invocation || task.applied || task.status === "cancelled") {
        return { refused: explain.cannotRevise(task) };
      }
      if (task.conflict) {
        move
          .rebase(task.conflict.basis, task.conflict.delta)
          .set({ resolving: [...(task.resolving ?? []), ...task.conflict.files] });
      }
      return move
        .leave(task.waiting_for ? "failed" : null, "work")
        .set({ revisions: [...task.revisions, { message: event.message, question: task.question, by: event.by }] })
        .set({ attempt: 1, losses: 0, question: null, binding: null, approval: null, replayed: undefined })
        .start();

    case "refreshed": {
      const { replaces, basis, delta, conflicts } = event;
      if (!canRefresh(task) || task.delta?.invocation !== replaces || delta.invocation !== nextName(task)) {
        return { refused: explain.cannotRefresh(task) };
      }
      move.set({ invocations_started: task.invocations_started + 1 });
      // The approval still holds for the old snapshot, which a push or an undo may yet want.
      if (conflicts.length > 0) return move.set({ conflict: { basis, delta, files: conflicts } }).stay();
      move.leave(task.waiting_for ? "skipped" : null, "audit").rebase(basis, delta);
      return afterSealing(move.set({ replayed: replaces, losses: 0, question: null, binding: null, approval: null }));
    }

    case "applied":
      if (!isApproved(task, event.binding)) return { refused: explain.undeliverable(task, event.binding) };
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
      if (!task.invocation && !task.waiting_for) return { refused: explain.alreadyEnded(task) };
      return move.revoke().end(explain.cancelled(task, event.by));
  }
}

type Finished = Extract<Event, { type: "finished" }>;

function afterWork(move: Move, { invocation, result, failedCall }: Finished): Step {
  const { task } = move;
  const delta = task.delta?.invocation === invocation ? task.delta : null;
  const changedNothing = !delta || delta.result_tree === task.start_tree;

  // Agents exit 0 on some provider failures, so the gateway's record outranks theirs.
  const blameProvider = result.outcome === "agent_failed" || (result.outcome === "completed" && changedNothing);
  if (failedCall && (blameProvider || failedCall.status === "budget_exceeded")) {
    return move.end(explain.withNextStep(task, failedCall));
  }
  if (result.outcome === "question") {
    return move.set({ question: result.message }).end(explain.question(task, result.message));
  }
  if (result.outcome !== "completed") return move.end(explain.stopped(task, result.outcome, result.message));
  if (!delta) return move.end(explain.stopped(task, "agent_failed", "it handed over no delta"));

  return afterSealing(move.set({ worker_summary: result.message || null }).leave("passed", "audit"));
}

/** The audit. A delta that changes dependencies stays here until set-up has written its lock files. */
function afterSealing(move: Move): Step {
  const { task } = move.set({ setback: undefined });
  const { findings = [], files = [], update_problem } = task.delta ?? {};
  const refusals = findings.filter(({ severity }) => severity === "refuse");
  if (refusals.length > 0) return move.end(explain.refusedPaths(task, refusals));
  if (files.length === 0) return move.end(explain.emptyDelta(task));
  if (update_problem !== undefined) return afterSetback(move, "update_failed", update_problem);
  return isAudited(task) ? move.leave("passed", "gate").start() : move.start();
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

/** The delta kept the gates from running, which is as much the worker's to mend as a red one. */
function afterSetback(move: Move, outcome: "update_failed" | "service_failed", cause: string): Step {
  return move.set({ setback: cause }).tryAgain(explain.stopped(move.task, outcome, cause));
}

function afterGates(move: Move, { invocation, result }: Finished): Step {
  const { delta, verification: earlier } = move.task;
  if (result.outcome === "service_failed") return afterSetback(move, result.outcome, result.message);
  if (result.outcome !== "completed") return move.end(explain.stopped(move.task, result.outcome, result.message));
  if (!delta || result.image === null) return move.end(explain.unfinishedGates(move.task));
  move.set({ verification: { invocation, delta: delta.invocation, image: result.image, gates: result.gates } });

  const evidence = evidenceOf(move.task);
  if (evidence) {
    return move
      .set({ binding: bindingOf(evidence) })
      .leave("passed", "lead_review")
      .wait("approval");
  }

  const red = result.gates.find(({ outcome }) => outcome !== "passed");
  if (!red) return move.end(explain.unfinishedGates(move.task));
  // A missing program may be the worker's own slip, so it gets one chance. No attempt can install one.
  const stillMissing = red.outcome === "missing" && earlier?.gates.at(-1)?.detail === red.detail;
  const ending = explain.redGate(move.task, red);
  return stillMissing ? move.end(ending) : move.tryAgain(ending);
}

export function canRefresh({ invocation, applied, status, delta }: Task): boolean {
  return !invocation && !applied && status !== "cancelled" && Boolean(delta?.files.length);
}

/** True when the latest delta is complete and breaks no rule, so that only the gates remain. */
export function isAudited({ delta }: Task): boolean {
  if (!delta?.files.length || delta.update_problem !== undefined || delta.update?.locked === false) return false;
  return delta.findings.every(({ severity }) => severity !== "refuse");
}

/** Exists only when the latest delta passed the audit, and then every one of the task's gates in one run. */
export function evidenceOf(task: Task): Evidence | undefined {
  const { id, mode, spec, policy, snapshot, delta, verification } = task;
  if (!delta || verification?.delta !== delta.invocation) return undefined;
  if (!isAudited(task)) return undefined;
  const ran = verification.gates.map(({ argv, cwd, env, outcome, exit_code }) => [argv, cwd, env, outcome, exit_code]);
  const required = spec.gates.map(({ argv, cwd, env }) => [argv, cwd, env, "passed", 0]);
  if (required.length === 0 || JSON.stringify(ran) !== JSON.stringify(required)) return undefined;
  return {
    version: 1,
    task: id,
    mode,
    spec,
    policy,
    source_snapshot_hash: sourceSnapshotHash(snapshot),
    worker_delta_hash: delta.worker_delta_hash,
    projected_task_patch_hash: delta.projected_task_patch_hash,
    environment: { image: verification.image },
    verifier: verification.invocation,
    gates: verification.gates,
    findings: delta.findings.map(bound),
  };
}

/** Recomputed, so that a change to any stored part of the evidence voids the binding. */
function isCurrent(task: Task, binding: string): boolean {
  const evidence = evidenceOf(task);
  return evidence !== undefined && binding === task.binding && binding === bindingOf(evidence);
}

function isApproved(task: Task, binding: string): boolean {
  return task.approval?.binding === binding && isCurrent(task, binding);
}
