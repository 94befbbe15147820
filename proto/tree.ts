import * as z from "zod";
import { TaskBudget } from "./budget.js";
import { Council } from "./council.js";
import { listOf, Name } from "./fields.js";
import { Gate, GateInput, MAX_GATES } from "./gate.js";
import { Sha256 } from "./hash.js";
import { Mode, Reviewer, ReviewRule, Risk } from "./review.js";
import { Rung } from "./route.js";
import { Snapshot } from "./snapshot.js";
import { Failure, STATUSES } from "./status.js";
import { TaskInput, TaskSpec } from "./task-spec.js";

// The task tree. A task that fans out has subtasks, and each of those runs as a child: a task like any other.

/** Counting the root. */
export const MAX_DEPTH = 3;
export const MAX_BATCH = 500;
export const MAX_CANDIDATES = 10;
/** For a lead on the fleet: its turns between two words from its caller, and the children that it may start in all. */
export const MAX_TURNS = 12;
export const MAX_DISPATCHES = 50;

/** How a task is staffed, as a request or a subtask asks for it. */
export const Staffing = {
  worker: z
    .string()
    .optional()
    .describe("The route that does the work. With `lead` or `attempts`, several, with commas between."),
  lead: z.string().optional().describe("The route that leads it."),
  attempts: z
    .int()
    .min(1)
    .max(MAX_CANDIDATES, `must be at most ${String(MAX_CANDIDATES)}`)
    .optional()
    .describe("How many attempts run side by side."),
  first_green: z.boolean().optional().describe("The first attempt that is green stops the others."),
  budget_usd: TaskBudget.optional().describe("The dollars that it may spend."),
};

/** A subtask as a batch file or a lead writes it. */
export const SubtaskInput = TaskInput.extend({
  name: Name,
  after: listOf(Name, MAX_BATCH).default([]).describe("The tasks that it waits for, and whose changes it starts from."),
  rung: Rung.optional().describe("The lowest rung that will do."),
  ...Staffing,
});
export type SubtaskInput = z.infer<typeof SubtaskInput>;

/** A list that is a little too long is let through, for `refuseOversized` to say where to split it. */
export function taskList<T extends z.ZodType>(task: T): z.ZodType<z.output<T>[], z.input<T>[]> {
  return z.preprocess(
    (tasks: z.input<T>[], context) => {
      if (Array.isArray(tasks) && tasks.length > 10 * MAX_BATCH) {
        context.addIssue(`may hold at most ${String(MAX_BATCH)} tasks`);
      }
      return tasks;
    },
    z.array(task).min(1, "must list a task"),
  );
}

export const BatchRequest = z.strictObject({
  /** One with a snapshot of its own is in another repository. */
  tasks: taskList(SubtaskInput.extend({ snapshot: Snapshot.optional() })),
  final_gates: listOf(GateInput, MAX_GATES).default([]).describe("Gates for the combined change alone."),
  separate: z.boolean().optional().describe("Each task is approved and delivered by itself."),
});
export type BatchRequest = z.infer<typeof BatchRequest>;

export function refuseOversized(names: string[]): void {
  const entry = names[MAX_BATCH];
  if (entry === undefined) return;
  const message = `A batch holds at most ${String(MAX_BATCH)} tasks, and this has ${String(names.length)}. The first one over is "${entry}".`;
  throw new Failure("needs_context", `${message}\nNext: split it`, { entry });
}

export const Subtask = z.object({
  input: SubtaskInput,
  /** Present if it is not its parent's. */
  repository: z.object({ name: z.string(), snapshot: Snapshot }).optional(),
  /** Each round is a new child. */
  round: z.int(),
  /** What this round's child is to be told, as revisions. */
  messages: z.array(z.string()),
  dropped: z.boolean().optional(),
  /** It gives an answer, and so is in no other's way. */
  reads: z.boolean().optional(),
  /** Why this round could not start, or its change did not merge. */
  problem: z.object({ status: z.enum(STATUSES).exclude(["ok"]), message: z.string() }).optional(),
});
export type Subtask = z.infer<typeof Subtask>;

export function newSubtask(input: SubtaskInput): Subtask {
  return { input, round: 1, messages: [] };
}

/** What every task below a point of the tree is held to. */
export const Bounds = z.object({
  /** The allowed paths of each ancestor. */
  scopes: z.array(z.array(z.string())),
  /** The files of its ancestors' hidden gates, which its own gates do not get. */
  hidden: z.array(z.string()),
  /** The leads above it. It may use only a lower rung than theirs, and none of their models. */
  leads: z.array(z.object({ route: z.string(), rung: Rung, model: z.string().optional() })),
  /** The only routes that the caller allows. */
  workers: z.array(z.string()).optional(),
  /** Who will judge the whole, and so can have no part in it. */
  reviewer: Reviewer.optional(),
});
export type Bounds = z.infer<typeof Bounds>;

/** A child's place in the tree. */
export const Parentage = z.object({
  /** Its ancestors, the root first. */
  above: z.array(z.string()),
  name: z.string(),
  round: z.int(),
  /** The subtasks whose changes its snapshot holds. */
  on: z.array(z.string()),
  /** How many of its subtask's messages it has had. */
  told: z.int(),
  /** Present for a part: a child whose work is approved only within its parent's. */
  bounds: Bounds.optional(),
});
export type Parentage = z.infer<typeof Parentage>;

/** A child whose change is in its parent's. */
export const Part = z.object({
  name: z.string(),
  task: z.string(),
  route: z.string(),
  model: z.string().nullable(),
  worker_delta_hash: Sha256,
});
export type Part = z.infer<typeof Part>;

/** What a lead on the fleet has settled so far. Each of its turns starts a new agent, which is told all of this. */
export const Leading = z.object({
  workers: z.array(z.string()).optional(),
  /** Absent until it is written. */
  spec: z.object({ plan: z.string(), acceptance_criteria: z.array(z.string()), gates: z.array(Gate) }).optional(),
  /** Work has started on the spec, so its gates can be added to and no longer taken back. */
  fixed: z.boolean(),
  /** Since the caller last spoke. */
  turns: z.int(),
  /** What the present turn has come to. */
  outcome: z.enum(["nothing", "directed", "approves"]),
  /** The turn before came to nothing. */
  idle: z.boolean(),
});
export type Leading = z.infer<typeof Leading>;

/** What its parts would need if each stood alone, and the whole therefore needs. */
export const Needs = z.object({ gates: z.array(Gate), review: z.array(ReviewRule), risk: Risk.optional() });
export type Needs = z.infer<typeof Needs>;

export const Fanout = z.object({
  version: z.literal(1),
  strategy: z.enum(["lead", "batch", "separate", "best_of", "council"]),
  /** Each comes after those that it depends on. */
  subtasks: z.array(Subtask),
  /** `awaiting` while its children work, and `stalled` if they came to rest with some unfinished. */
  state: z.enum(["idle", "awaiting", "stalled", "stopping"]),
  /** Counts its changes, so that a decision which was made on an older state is refused. */
  epoch: z.int(),
  /** The caller's part of the task's spec, to which its lead and its subtasks only add. */
  given: TaskSpec.pick({ gates: true, plan: true, acceptance_criteria: true }),
  /** When it stalled: the subtasks that had failed, and those that had asked a question. */
  failed: z.array(z.string()).optional(),
  asking: z.array(z.string()).optional(),
  needs: Needs.optional(),
  parts: z.array(Part).optional(),
  lead: Leading.optional(),
  council: Council.optional(),
  first_green: z.boolean().optional(),
  /** What each task of a separate batch is submitted with. */
  mode: Mode.optional(),
  reviewer: z.string().optional(),
});
export type Fanout = z.infer<typeof Fanout>;

interface Node {
  fanout?: Fanout;
  parent?: Parentage;
}

export function isLed({ fanout }: Node): boolean {
  return fanout?.strategy === "lead";
}

export function isPart({ parent }: Node): boolean {
  return parent?.bounds !== undefined;
}

/** A child, or a subtask that has none yet, as callers see it. */
export const ChildView = z
  .object({
    name: z.string(),
    id: z.string().nullable(),
    /** `pending`, `blocked`, `running`, `passed`, `failed`, `asking`, `dropped` or `replaced`. Later releases may add more. */
    outcome: z.string(),
    status: z.enum(STATUSES).nullable(),
    phase: z.string().nullable(),
    waiting_for: z.string().nullable(),
    route: z.string().nullable(),
    after: z.array(z.string()),
    /** The first line of its message. */
    message: z.string(),
    lines: z.int(),
    cost_usd: z.number().nullable(),
    /** Its change is in its parent's. */
    chosen: z.boolean(),
  })
  .meta({ id: "Child" });
export type ChildView = z.infer<typeof ChildView>;

/** Where a sandbox's loopback takes a lead's tool calls. */
export const LEAD_PATH = "/countersign/lead";
export const LEAD_TOOL = "/home/worker/lead";
export const MAX_LEAD_CALL_BYTES = 2 ** 20;

export const LeadCall = z.strictObject({
  version: z.literal(1),
  args: z.array(z.string()).max(1000),
  input: z.string(),
});
export type LeadCall = z.infer<typeof LeadCall>;
export const LeadReply = z.object({ ok: z.boolean(), text: z.string() });
export type LeadReply = z.infer<typeof LeadReply>;
