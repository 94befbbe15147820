import * as z from "zod";
import { Actor } from "./actor.js";
import { Answer } from "./answer.js";
import { CHANGE, Kind, Material } from "./kind.js";
import { Route } from "./route.js";
import { DeltaSummary, FileSummary, Finding, FindingView } from "./delta.js";
import { Environment } from "./environment.js";
import { Approval } from "./evidence.js";
import { Push } from "./forge.js";
import { Gate, GateRecord } from "./gate.js";
import { Oid, Sha256 } from "./hash.js";
import { Policy } from "./policy.js";
import { QuorumView } from "./quorum.js";
import { Mode, Review, Reviewer, ReviewOrder, Risk } from "./review.js";
import { Routing, RoutingView } from "./routing.js";
import { Placement, Priority } from "./scheduling.js";
import { Snapshot } from "./snapshot.js";
import { STATUSES } from "./status.js";
import { TaskSpec } from "./task-spec.js";
import { ChildView, Fanout, Parentage } from "./tree.js";

export const Status = z.enum(STATUSES);

export const Phase = z.enum([
  "resolve",
  "preflight",
  "classify",
  "recon",
  "plan",
  "plan_check",
  "work",
  "audit",
  "gate",
  "lead_review",
  "final_check",
  "integrate",
]);
export type Phase = z.infer<typeof Phase>;

export const PhaseRecord = z.object({
  phase: Phase,
  outcome: z.enum(["passed", "skipped", "failed"]),
  started_at: z.iso.datetime(),
  ended_at: z.iso.datetime(),
});
export type PhaseRecord = z.infer<typeof PhaseRecord>;

/** What follows from a task's snapshot. A refresh replaces it. */
export const Basis = z.object({
  spec: TaskSpec,
  policy: Policy,
  snapshot: Snapshot,
  environment: Environment.optional(),
  notes: z.array(z.string()).optional(),
  /** Private paths that none of its models may see. */
  withheld: z.array(z.string()).optional(),
  /** The tasks whose changes the snapshot holds, lowest first. */
  stacked_on: z.array(z.string()).optional(),
});
export type Basis = z.infer<typeof Basis>;

/** Marks a task that tests a route, and whose change nobody means to land. */
export const Purpose = z.enum(["bench", "canary"]);

/** The part of a task that is settled when it is accepted. */
export const Brief = Basis.extend({
  id: z.string(),
  /** Absent for a plain change. */
  kind: Kind.optional(),
  /** The earlier task, or claim, that it started from. */
  from: z.string().optional(),
  material: z.array(Material).optional(),
  /** The tree that the diff in its material is against. */
  against: Oid.optional(),
  /** The snapshot's files that are sent with a direct call. */
  attached: z.array(z.string()).optional(),
  mode: Mode,
  /** Absent from tasks that are older than receipts. */
  mode_reason: z.string().optional(),
  /** Present in Max. */
  reviewer: Reviewer.optional(),
  /** The gates that the caller gave, apart from the repository's. */
  own_gates: z.array(Gate).optional(),
  repository_name: z.string(),
  /** The one that works on it now. Absent when the lead wrote the change. */
  route: Route.optional(),
  /** Absent from tasks that are older than the rule table. */
  routing: Routing.optional(),
  purpose: Purpose.optional(),
  /** What started it in its caller's name, with no token. */
  cause: z.object({ kind: z.enum(["schedule", "issue"]), name: z.string() }).optional(),
  parent: Parentage.optional(),
  fanout: Fanout.optional(),
  placement: Placement.optional(),
  /** For it and all below it. */
  budget_micro_usd: z.int().nullable(),
  /** The caller, who is the lead unless a route is. */
  created_by: Actor,
  /** The repositories on which its caller lacked the approver role, when it started the task or later set it going. */
  member_of: z.array(z.string()).optional(),
  created_at: z.iso.datetime(),
});
export type Brief = z.infer<typeof Brief>;

export const ConflictedFile = z.object({ path: z.string(), reason: z.string() });
export type ConflictedFile = z.infer<typeof ConflictedFile>;

export const Warning = z.object({ budget: z.string(), message: z.string() });
export type Warning = z.infer<typeof Warning>;

const WaitingFor = z.enum(["approval", "apply"]);

/** A task as it is stored, and as the lifecycle changes it. */
export const Task = Brief.extend({
  version: z.literal(1),
  status: Status,
  message: z.string(),
  phase: Phase,
  phase_started_at: z.iso.datetime(),
  phases: z.array(PhaseRecord),
  waiting_for: WaitingFor.nullable(),
  /** The one invocation whose reports count. */
  invocation: z.object({ id: z.string(), claimed: z.boolean() }).nullable(),
  /** Why that invocation, or a call of it, is being kept waiting. With `until`, no runner may claim it before then. */
  delay: z
    .object({ reason: z.string(), until: z.iso.datetime().optional(), back_off: z.literal(true).optional() })
    .optional(),
  /** One for each budget that it has come close to. */
  warnings: z.array(Warning).optional(),
  /** What the latest invocation's workspace holds at its start. */
  start_tree: Oid,
  invocations_started: z.int(),
  /** Sandboxes lost in a row through no fault of the worker. */
  losses: z.int(),
  /** How many of those were lost with their runner. */
  runners_lost: z.int().optional(),
  /** Counts from 1 again after each revision. */
  attempt: z.int(),
  revisions: z.array(
    z.object({ message: z.string(), question: z.string().nullable(), by: Actor, answer: Answer.optional() }),
  ),
  /** Those who revised it through its parent or its children, and so are not in `revisions`. */
  revised_by: z.array(Actor).optional(),
  question: z.string().nullable(),
  worker_summary: z.string().nullable(),
  delta: DeltaSummary.nullable(),
  /** The latest of this turn. A revision takes it along, if it passed its checks. */
  answer: Answer.extend({ invocation: z.string() }).optional(),
  /** The latest run of the gates, with the delta that it ran on. */
  verification: z
    .object({
      invocation: z.string(),
      delta: z.string(),
      image: z.string(),
      gates: z.array(GateRecord),
      findings: z.array(Finding).optional(),
    })
    .nullable(),
  binding: Sha256.nullable(),
  /** The lead's, set only once the binding has every approval that it needs. */
  approval: Approval.nullable(),
  /** Each caller's approval of the binding: the lead's, sign-offs, and those towards a quorum. */
  approvals: z.array(Approval).optional(),
  /** The one review whose verdict counts. */
  reviewing: ReviewOrder.optional(),
  reviews: z.array(Review).optional(),
  applied: z.boolean(),
  push: Push.optional(),
  /** Why the latest delta did not reach the gates, for the next attempt. */
  setback: z.string().optional(),
  /** The delta that a refresh replayed. Until the next revision, no worker is called. */
  replayed: z.string().optional(),
  /** A refresh that did not merge. The task keeps its own snapshot and delta until a revision takes up these. */
  conflict: z.object({ basis: Basis, delta: DeltaSummary, files: z.array(ConflictedFile) }).optional(),
  /** Every conflict that a revision has handed to the worker. */
  resolving: z.array(ConflictedFile).optional(),
});
export type Task = z.infer<typeof Task>;

export const TaskState = z.enum(["queued", "running", "waiting", "ended"]);
export type TaskState = z.infer<typeof TaskState>;

export function stateOf(task: Task): TaskState {
  if (task.invocation) return task.invocation.claimed ? "running" : "queued";
  if (task.reviewing ?? task.fanout?.state === "awaiting") return "running";
  return task.waiting_for ? "waiting" : "ended";
}

/** The audit's findings on the latest delta, and those that its gates' reports added. */
export function findingsOf({ delta, verification }: Pick<Task, "delta" | "verification">): Finding[] {
  if (!delta) return [];
  return [...delta.findings, ...(verification?.delta === delta.invocation ? (verification.findings ?? []) : [])];
}

/** A task as callers see it. */
export const TaskView = z
  .object({
    version: z.literal(1),
    id: z.string(),
    status: Status,
    state: TaskState,
    phase: Phase,
    waiting_for: WaitingFor.nullable(),
    binding: Sha256.nullable(),
    message: z.string(),
    /** With all of its descendants'. Null when a model with no known price answered. */
    cost_usd: z.number().nullable(),
    cost_estimated: z.boolean(),
    budget_usd: z.number().nullable(),
    warnings: z.array(z.string()).default([]),
    /** It waits for a provider, for room in a budget or to be tried again, as `message` says. */
    delayed: z.boolean().default(false),
    /** Why no runner has taken it, once that has lasted a second. `message` has it too. */
    queue_reason: z.string().nullable().default(null),
    priority: Priority.default("normal"),
    runs_on: z.array(z.string()).default([]),
    routing: RoutingView.nullable().default(null),
    purpose: z.string().nullable().default(null),
    findings: z.array(FindingView),
    kind: z.string().default(CHANGE),
    from: z.string().nullable().default(null),
    /** True for a kind that gives an answer, and no delta. */
    answers: z.boolean().default(false),
    answer: Answer.nullable().default(null),
    goal: z.string(),
    plan: z.string().nullable().default(null),
    acceptance_criteria: z.array(z.string()).default([]),
    risks: z.array(z.string()).default([]),
    mode: Mode,
    mode_reason: z.string().nullable().default(null),
    risk: Risk.default("low"),
    reviewer: z.object({ route: z.string(), model: z.string() }).nullable().default(null),
    reviews: z.array(Review).default([]),
    /** True if the lead wrote the change. `worker` then says "none". */
    authored: z.boolean().default(false),
    repository: z.string(),
    base_commit: z.string().nullable(),
    worker: z.object({
      route: z.string(),
      agent: z.string(),
      model: z.string().nullable(),
      effort: z.string().nullable().default(null),
    }),
    allowed_paths: z.array(z.string()),
    required_gates: z.array(Gate),
    attempt: z.int(),
    revisions: z.int(),
    question: z.string().nullable(),
    /** The worker's own account. It is no evidence. */
    worker_summary: z.string().nullable(),
    /** The invocation that made the latest sealed delta. */
    delta: z.string().nullable(),
    files: z.array(FileSummary),
    gates: z.array(GateRecord),
    /** Set only once the binding has every approval that it needs. */
    approval: Approval.nullable(),
    approvals: z.array(Approval).default([]),
    /** The sign-offs that are still needed. Each is from any one of the people that it lists. */
    sign_offs: z.array(z.array(z.string())).default([]),
    /** The numbers of approvers that are not reached yet. */
    quorums: z.array(QuorumView).default([]),
    applied: z.boolean(),
    push: Push.nullable().default(null),
    /** The registered repository and ref that the task started from, if it had no checkout. */
    remote: Snapshot.shape.remote.unwrap().nullable().default(null),
    /** What the caller should know of how the task is set up. */
    notes: z.array(z.string()).default([]),
    /** After a refresh: whether the change adds or removes other lines than it did before. */
    patch_changed: z.boolean().nullable().default(null),
    stacked_on: z.array(z.string()).default([]),
    /** Where the last refresh did not merge. */
    conflicts: z.array(ConflictedFile).default([]),
    /** How it fans out: `lead`, `batch`, `separate`, `best_of` or `council`. Later releases may add more. */
    strategy: z.string().nullable().default(null),
    parent: z.string().nullable().default(null),
    children: z.array(ChildView).default([]),
    phases: z.array(PhaseRecord),
    created_by: Actor,
    created_at: z.iso.datetime(),
    updated_at: z.iso.datetime(),
  })
  .meta({ id: "Task" });
export type TaskView = z.infer<typeof TaskView>;

export function isActive({ state }: { state: TaskState }): boolean {
  return state === "queued" || state === "running";
}
