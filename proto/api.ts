import * as z from "zod";
import { Answer } from "./answer.js";
import { TaskBudget } from "./budget.js";
import { CouncilRequest } from "./council.js";
import { SealedDelta } from "./delta.js";
import { Update } from "./environment.js";
import { Approval, Evidence } from "./evidence.js";
import { Prose } from "./fields.js";
import { Oid, Sha256 } from "./hash.js";
import { InvocationResult, InvocationState, LogEntry } from "./invocation.js";
import { Mode } from "./review.js";
import { Origin } from "./route.js";
import { Pause, RoutingView } from "./routing.js";
import { MAX_LINEAGE, Snapshot } from "./snapshot.js";
import { TaskInput } from "./task-spec.js";
import { Purpose, Status, TaskView } from "./task.js";
import { BatchRequest, Staffing } from "./tree.js";
import { ModelCall } from "./usage.js";

// The bodies of the HTTP API. Their version is the `/v1` in each path.

export const LEASE_HEADER = "x-countersign-lease";
/** How a calling model declares what it is. */
export const FINGERPRINT_HEADER = "x-countersign-fingerprint";
/** The HTTP status for a lease that has ended. */
export const STALE_LEASE = 410;
/** Carries the method and path that a sandbox asked for, so that they never become part of one of our URLs. */
export const TARGET_HEADER = "x-countersign-target";
/** On a reply from the gateway: no further call will be served, so the runner stops the agent. */
export const STOP_HEADER = "x-countersign-stop";
/** On a failure that is due to the server's database or disk. A runner waits those out. */
export const OUTAGE_HEADER = "x-countersign-outage";
/** The runner buffers a model call up to this size, and the gateway accepts no more. */
export const MAX_MODEL_REQUEST_BYTES = 32 * 2 ** 20;

export const Problem = z.looseObject({ status: Status, message: z.string() }).meta({ id: "Problem" });
export const Done = z.object({ status: z.literal("ok") });

export const ServerInfo = z.object({
  version: z.string(),
  pid: z.int(),
  active_tasks: z.int(),
  /** An earlier release ignores the header, so a submission to it must not be repeated. */
  idempotency_keys: z.boolean().optional(),
  public_url: z.string().optional(),
});

export const RepositoryRequest = z.strictObject({
  /** Any stable name for one of the caller's repositories. */
  key: Sha256,
  name: Prose.max(4096),
  trees: z.array(Oid).max(MAX_LINEAGE + 2),
});
export const RepositoryReply = z.object({ id: z.string(), known_trees: z.array(Oid) });

export const SubmitRequest = z.strictObject({
  task: TaskInput,
  snapshot: Snapshot,
  /** In place of a worker: an uploaded tree that is the snapshot with the lead's own change. */
  authored_tree: Oid.optional(),
  /** For a kind that answers: an uploaded tree. Its worker is given the diff from there to the snapshot. */
  against: Oid.optional(),
  /** For a kind that answers: files of the snapshot to send in one call, in place of a sandbox. */
  attached: z.array(Prose.max(1000)).max(100).optional(),
  ...Staffing,
  reviewer: z.string().optional(),
  mode: Mode.optional(),
  /** `task` then says what holds for all of them. */
  batch: BatchRequest.optional(),
  /** Several model families then review what `task` names. */
  council: CouncilRequest.optional(),
  purpose: Purpose.optional(),
});
export type SubmitRequest = z.infer<typeof SubmitRequest>;

export const BindingRequest = z.strictObject({ binding: z.string().max(200) });
export const ReviseRequest = z.strictObject({ message: Prose.max(100_000) });
export const RerunRequest = z.strictObject({
  /** Go on without the subtasks that did not pass, in place of running them again. */
  skip_failed: z.boolean().optional(),
});
export const AnswerRequest = z.strictObject({ message: z.string() });
export const BudgetRequest = z.strictObject({ budget_usd: TaskBudget });

/** What a task would do if it were submitted now. */
export const DryRun = z.object({
  worker: z
    .object({ route: z.string(), agent: z.string(), model: z.string().nullable(), effort: z.string().nullable() })
    .nullable(),
  /** The routes that it could fall through or step up to. */
  next_routes: z.array(z.string()),
  mode: Mode,
  mode_reason: z.string(),
  reviewer: z.object({ route: z.string(), model: z.string() }).nullable(),
  routing: RoutingView,
  packet: z.string().nullable(),
  /** Of one attempt and its reviews. Null where a model has no known price. */
  estimate: z.object({ usd: z.number().nullable(), method: z.string() }),
  notes: z.array(z.string()),
  /** Who would have to approve it, apart from its lead and its reviewer, going by the paths that it aims at. */
  approvers: z.array(z.string()).optional(),
  /** For a task that fans out: who would do what, from the top down. */
  chain: z.array(z.object({ role: z.string(), routes: z.array(z.string()), note: z.string() })).default([]),
});
export type DryRun = z.infer<typeof DryRun>;

export const PauseList = z.object({ pauses: z.array(Pause) });

/** Onto a new snapshot, or onto the result of another task. */
export const RefreshRequest = z.union([
  z.strictObject({
    snapshot: Snapshot,
    /** The tasks that will be stacked on this one, and whose gates its environment must serve too. */
    under: z.array(z.string().max(64)).max(100).default([]),
  }),
  z.strictObject({ on: z.string().max(64) }),
]);
export type RefreshRequest = z.infer<typeof RefreshRequest>;

export const Sealed = Done.extend({ update: Update.optional() });

export const InvocationView = z.object({
  id: z.string(),
  kind: z.string(),
  state: InvocationState,
  runner: z.string().nullable(),
  /** For a worker: what it was asked to run, and where each setting came from. */
  requested: z
    .object({
      route: z.string(),
      agent: z.string(),
      model: z.string().nullable(),
      effort: z.string().nullable(),
      origin: Origin.nullable(),
    })
    .nullable()
    .default(null),
  answered_by: z.array(z.string()).default([]),
  result: InvocationResult.nullable(),
  queued_at: z.iso.datetime(),
  claimed_at: z.iso.datetime().nullable(),
  ended_at: z.iso.datetime().nullable(),
});

export const TaskDetail = TaskView.extend({
  invocations: z.array(InvocationView),
  /** Every delta that was sealed, oldest first, by name. */
  deltas: z.array(z.string()),
  model_calls: z.array(ModelCall),
  /** Each answer that was followed up, oldest first, with what was then asked. */
  turns: z.array(z.object({ answer: Answer, follow_up: z.string() })).default([]),
  /** Those of `approve`, `revise`, `cancel` and `push` that the caller's role allows. The task's state may not. */
  allowed: z.array(z.string()).default([]),
});
export type TaskDetail = z.infer<typeof TaskDetail>;

/** All that `apply` needs, in a form that it can check for itself. */
export const Delivery = z.object({
  approval: Approval,
  evidence: Evidence,
  snapshot: Snapshot,
  delta: SealedDelta,
  /** New contents in base64, by their SHA-256. */
  contents: z.record(Sha256, z.string()),
  applied: z.boolean(),
  /** The tasks below it in a stack that are not applied yet, lowest first. */
  stacked_on: z.array(z.string()).optional(),
});
export type Delivery = z.infer<typeof Delivery>;

export const LedgerCheck = z.object({ entries: z.int(), head: Sha256, broken_at: z.int().nullable() });

/** One `data:` line of a task's event stream. */
export const LiveEvent = z.discriminatedUnion("type", [
  z.object({ type: z.literal("task"), task: TaskView }),
  z.object({
    type: z.literal("log"),
    cursor: z.int(),
    invocation: z.string(),
    at: z.iso.datetime(),
    entries: z.array(LogEntry),
  }),
  z.object({ type: z.literal("server_stopping") }),
]);
export type LiveEvent = z.infer<typeof LiveEvent>;
