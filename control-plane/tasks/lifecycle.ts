import type { DeltaSummary } from "../../proto/delta.js";
import { bindingOf, type Actor, type Evidence } from "../../proto/evidence.js";
import type { Push } from "../../proto/forge.js";
import { canonicalJson } from "../../proto/hash.js";
import type { InvocationResult, Manifest } from "../../proto/invocation.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import type { Brief, Phase, PhaseRecord, Task } from "../../proto/task.js";
import * as explain from "./explain.js";
import type { Ending } from "./explain.js";

// The whole life of a task, as one pure function. It reads no clock, database or container.

export const MAX_ATTEMPTS = 3;
export const MAX_LOSSES = 3;

export type Event =
  | { type: "claimed"; invocation: string; runner: string }
  | { type: "sealed"; invocation: string; delta: DeltaSummary }
  | { type: "finished"; invocation: string; result: InvocationResult; failedCall: Ending | null }
  | { type: "lost"; invocation: string; reason: string }
  | { type: "released"; invocation: string }
  | { type: "approved"; binding: string; by: Actor }
  | { type: "revised"; message: string; by: Actor }
  | { type: "applied"; binding: string; by: Actor }
  | { type: "pushed"; push: Push; by: Actor }
  | { type: "cancelled"; by: Actor };

export type Effect =
  | { type: "start"; invocation: string; kind: Manifest["kind"] }
  | { type: "revoke"; invocation: string }
  | { type: "record_phase"; phase: PhaseRecord };

export interface Step {
  task: Task;
  effects: Effect[];
}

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
      if (task.phase !== "work" || task.delta?.invocation === event.invocation) {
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
      return move
        .leave(task.waiting_for ? "failed" : null, "work")
        .set({ revisions: [...task.revisions, { message: event.message, question: task.question, by: event.by }] })
        .set({ attempt: 1, losses: 0, question: null, binding: null, approval: null })
        .start();

    case "applied":
      if (!task.approval) return { refused: explain.notApproved(task) };
      if (task.approval.binding !== event.binding || !isCurrent(task, event.binding)) {
        return { refused: explain.staleBinding(task, event.binding) };
      }
      if (task.applied) return move.stay();
      return move
        .leave("passed", "integrate")
        .set({ applied: true, waiting_for: null, message: explain.applied(task) })
        .stay();

    case "pushed":
      if (!task.approval) return { refused: explain.notApproved(task) };
      if (task.approval.binding !== event.push.binding || !isCurrent(task, event.push.binding)) {
        return { refused: explain.staleBinding(task, event.push.binding) };
      }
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

  move.set({ worker_summary: result.message || null }).leave("passed", "audit");
  const refusals = delta.findings.filter(({ severity }) => severity === "refuse");
  if (refusals.length > 0) return move.end(explain.refusedPaths(task, refusals));
  if (delta.files.length === 0) return move.end(explain.emptyDelta(task, result.message));
  return move.leave("passed", "gate").start();
}

function afterGates(move: Move, { invocation, result }: Finished): Step {
  const { delta, attempt, verification: earlier } = move.task;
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
  if (stillMissing || attempt >= MAX_ATTEMPTS) return move.end(explain.redGate(move.task, red));
  return move
    .set({ attempt: attempt + 1 })
    .leave("failed", "work")
    .start();
}

/** Exists only when the latest delta passed the audit, and then every one of the task's gates in one run. */
export function evidenceOf({ id, mode, spec, policy, snapshot, delta, verification }: Task): Evidence | undefined {
  if (!delta || verification?.delta !== delta.invocation) return undefined;
  if (delta.files.length === 0 || delta.findings.some(({ severity }) => severity === "refuse")) return undefined;
  const ran = verification.gates.map(({ argv, cwd, outcome, exit_code }) => [argv, cwd, outcome, exit_code]);
  const required = spec.gates.map(({ argv, cwd }) => [argv, cwd, "passed", 0]);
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
    findings: delta.findings,
  };
}

/** Recomputed, so that a change to any stored part of the evidence voids the binding. */
function isCurrent(task: Task, binding: string): boolean {
  const evidence = evidenceOf(task);
  return evidence !== undefined && binding === task.binding && binding === bindingOf(evidence);
}

/** Collects one transition's changes. The task that it was given is never modified. */
class Move {
  private readonly effects: Effect[] = [];

  constructor(
    public task: Task,
    private readonly at: string,
  ) {}

  set(changes: Partial<Task>): this {
    this.task = { ...this.task, ...changes };
    return this;
  }

  /** A null outcome is for a phase that was already recorded, when the task ended in it. */
  leave(outcome: PhaseRecord["outcome"] | null, next: Phase): this {
    if (outcome) {
      const phase = { phase: this.task.phase, outcome, started_at: this.task.phase_started_at, ended_at: this.at };
      this.effects.push({ type: "record_phase", phase });
      this.set({ phases: [...this.task.phases, phase] });
    }
    return this.set({ phase: next, phase_started_at: this.at });
  }

  revoke(): this {
    if (this.task.invocation) this.effects.push({ type: "revoke", invocation: this.task.invocation.id });
    return this.set({ invocation: null });
  }

  /** Queues the sandbox that the current phase needs. */
  start(): Step {
    const number = this.task.invocations_started + 1;
    const id = `${this.task.id}-${String(number)}`;
    this.effects.push({ type: "start", invocation: id, kind: this.task.phase === "work" ? "worker" : "verifier" });
    const start_tree = this.task.delta?.result_tree ?? this.task.snapshot.tree;
    this.set({ invocation: { id, claimed: false }, start_tree, invocations_started: number });
    return this.set({ status: "ok", waiting_for: null, message: explain.QUEUED }).stay();
  }

  wait(waiting_for: "approval" | "apply"): Step {
    return this.set({ waiting_for, message: explain.waiting(this.task, waiting_for) }).stay();
  }

  end({ status, message }: Ending): Step {
    return this.leave("failed", this.task.phase)
      .set({ status, message, waiting_for: null, binding: null, approval: null })
      .stay();
  }

  stay(): Step {
    return { task: this.task, effects: this.effects };
  }
}
