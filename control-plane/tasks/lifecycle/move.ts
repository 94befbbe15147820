import type { DeltaSummary } from "../../../proto/delta.js";
import type { Approval } from "../../../proto/evidence.js";
import type { Manifest } from "../../../proto/invocation.js";
import { wantsAnswer } from "../../../proto/kind.js";
import type { Checkpoint } from "../../../proto/review.js";
import type { Basis, Phase, PhaseRecord, Task } from "../../../proto/task.js";
import { isLed, MAX_TURNS, type Fanout, type Leading } from "../../../proto/tree.js";
import { awaitsApproval } from "../../answers/explain.js";
import type { Ending } from "../../endings.js";
import { isByParts, lacksPlanApproval, planBinding } from "../../review/authority.js";
import * as verdicts from "../../review/explain.js";
import { nextAttempt } from "../../routing/ladder.js";
import { outOfTurns } from "../../tree/explain.js";
import { nextName, reviewPrefix } from "../names.js";
import * as explain from "./explain.js";

const UNAPPROVED = { binding: null, approval: null, approvals: undefined };

export type Effect =
  | { type: "start"; invocation: string; kind: Manifest["kind"] }
  /** Work that the server does itself, with one call. */
  | { type: "call"; invocation: string }
  | { type: "revoke"; invocation: string }
  | { type: "review"; review: string }
  | { type: "sign" }
  /** Have the server look at the task's children. */
  | { type: "tend" }
  | { type: "record_phase"; phase: PhaseRecord };

export interface Step {
  task: Task;
  effects: Effect[];
}

/** A refused event changes nothing. */
export type Transition = Step | { refused: Ending };

/** Whether the sandbox of the present phase runs an agent. A lead on the fleet has three such phases. */
export function hasAgent(task: Task): boolean {
  return task.phase === "work" || (isLed(task) && (task.phase === "plan" || task.phase === "lead_review"));
}

/** Collects one transition's changes. The task that it was given is never modified. */
export class Move {
  private readonly effects: Effect[] = [];

  constructor(
    public task: Task,
    readonly at: string,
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
    const running = this.task.invocation ?? this.task.reviewing;
    if (running) this.effects.push({ type: "revoke", invocation: running.id });
    return this.set({ invocation: null, reviewing: undefined, delay: undefined });
  }

  /** Queues the sandbox that the current phase needs. */
  start(): Step {
    const { phase, invocations_started } = this.task;
    const kind = hasAgent(this.task) ? "worker" : phase === "audit" ? "setup" : "verifier";
    // A lead on the fleet writes the plan, and nothing else.
    const plans = isLed(this.task) && kind === "worker";
    if (lacksPlanApproval(this.task) && !plans) return this.end(verdicts.planNotApproved(this.task));
    const id = nextName(this.task);
    const claimed = this.task.kind?.tools === "none";
    this.effects.push(claimed ? { type: "call", invocation: id } : { type: "start", invocation: id, kind });
    const start_tree = this.task.delta?.result_tree ?? this.task.snapshot.tree;
    this.set({ invocation: { id, claimed }, start_tree, invocations_started: invocations_started + 1 });
    return this.set({
      status: "ok",
      waiting_for: null,
      message: claimed ? explain.running(this.task) : explain.QUEUED,
    }).stay();
  }

  review(checkpoint: Checkpoint): Step {
    const { task } = this;
    const id = reviewPrefix(task) + String((task.reviews?.length ?? 0) + 1);
    const binding = checkpoint === "plan" ? planBinding(task) : String(task.binding);
    this.effects.push({ type: "review", review: id });
    const message = verdicts.reviewing(task, checkpoint);
    return this.set({ reviewing: { id, checkpoint, binding }, status: "ok", waiting_for: null, message }).stay();
  }

  /** Whatever was decided on the state before this is then refused. */
  fan(changes: Partial<Fanout>): this {
    const { fanout } = this.task;
    if (!fanout) throw new Error(`task ${this.task.id} has no children`);
    return this.set({ fanout: { ...fanout, ...changes, epoch: fanout.epoch + 1 } });
  }

  tend(): this {
    this.effects.push({ type: "tend" });
    return this;
  }

  /** Hands the work phase to the task's children. It holds no sandbox meanwhile. */
  awaitChildren(): Step {
    if (lacksPlanApproval(this.task)) return this.end(verdicts.planNotApproved(this.task));
    return this.fan({ state: "awaiting", failed: undefined, asking: undefined })
      .tend()
      .set({ status: "ok", waiting_for: null, question: null, message: explain.CHILDREN_AT_WORK })
      .stay();
  }

  lead(changes: Partial<Leading>): this {
    const lead = this.task.fanout?.lead;
    return lead ? this.fan({ lead: { ...lead, ...changes } }) : this;
  }

  /** Gives the lead on the fleet its next turn, in the present phase. */
  callLead(outcome: Leading["outcome"] = "nothing"): Step {
    const turns = this.task.fanout?.lead?.turns ?? 0;
    if (turns >= MAX_TURNS) return this.end(outOfTurns(this.task));
    return this.lead({ turns: turns + 1, outcome }).start();
  }

  countersign(approval: Approval): this {
    this.effects.push({ type: "sign" });
    return this.set({ approval });
  }

  /** Voids every approval of the change, which is about to be replaced. */
  startOver(): this {
    const routing = this.task.routing && { ...this.task.routing, spent_attempts: 0 };
    return this.set({
      ...UNAPPROVED,
      routing,
      attempt: 1,
      losses: 0,
      runners_lost: undefined,
      question: null,
      replayed: undefined,
    });
  }

  /** Back to the worker or on to a stronger one, or to `ending` when they have had their attempts or are not to be called. */
  tryAgain(ending: Ending): Step {
    const { replayed, route } = this.task;
    if (replayed !== undefined || !route) return this.end(ending);
    if (isLed(this.task)) return this.leave("failed", "work").callLead();
    // Each of a batch's workers had its own task. One is set on the whole only when someone asks.
    const next = nextAttempt(this.task);
    if (!next || isByParts(this.task)) return this.end(ending);
    return this.set(next).leave("failed", "work").start();
  }

  rebase({ spec, policy, snapshot, environment, notes, withheld, stacked_on }: Basis, delta: DeltaSummary): this {
    const basis = { spec, policy, snapshot, environment, notes, withheld, stacked_on };
    return this.set({ ...basis, delta, verification: null, conflict: undefined });
  }

  wait(waiting_for: "approval" | "apply"): Step {
    const message = wantsAnswer(this.task) ? awaitsApproval(this.task) : explain.waiting(this.task, waiting_for);
    return this.set({ waiting_for, message }).stay();
  }

  /** Ends a task that has an answer, and so nothing to integrate. */
  conclude(message: string): Step {
    return this.leave("skipped", "integrate").set({ waiting_for: null, message }).stay();
  }

  end({ status, message }: Ending, kept: Partial<Task> = {}): Step {
    return this.leave("failed", this.task.phase)
      .set({ status, message, waiting_for: null, ...UNAPPROVED, ...kept })
      .stay();
  }

  stay(): Step {
    return { task: this.task, effects: this.effects };
  }
}
