import { DryRun } from "../../proto/api.js";
import { describeGate, isHidden } from "../../proto/gate.js";
import { sha256 } from "../../proto/hash.js";
import { describeReason } from "../../proto/routing.js";
import { IdempotencyKey } from "../../proto/scheduling.js";
import { Failure } from "../../proto/status.js";
import { submitTask } from "../../proto/submit-task.js";
import { TaskInput } from "../../proto/task-spec.js";
import type { TaskView } from "../../proto/task.js";
import { clip, count } from "../../proto/text.js";
import type { BatchOptions } from "../batch/start.js";
import { parseFlag } from "../flags.js";
import { follow } from "../follow.js";
import { ok, tell, type Report } from "../output.js";
import { renderDryRun } from "../render/detail.js";
import { describeScope, taskReport } from "../render/task.js";
import { seeThrough } from "../review.js";
import { fromOwnChange, requestOf, startOf, type Start } from "../start.js";
import { onInterrupt } from "../terminal/interrupt.js";

export interface RunOptions extends BatchOptions {
  detach?: boolean;
  dryRun?: boolean;
  idempotencyKey?: string;
  scout?: boolean;
  /** `diff` was not asked for, so an empty one is left out. */
  diffIfAny?: boolean;
}

export function run(goal: string | undefined, options: RunOptions): Promise<Report> {
  return begin(async () => {
    if (options.each ?? options.eachRepo) return (await import("../batch/start.js")).fromEach(goal, options);
    if (options.separate) throw new Failure("needs_context", "--separate is only for --each, or for a batch.");
    const start = await startOf(goal, options);
    if (!options.diffIfAny || start.against !== start.snapshot.tree) return start;
    tell("There is no change to show, so it goes by the goal alone.");
    return { ...start, against: undefined };
  }, options);
}

export async function batch(path: string, flags: RunOptions): Promise<Report> {
  const file = await (await import("../batch/file.js")).readBatchFile(path);
  const options = { ...file.options, ...flags };
  return begin(async () => (await import("../batch/start.js")).fromBatchFile(file, options), options);
}

export function submit(goal: string | undefined, options: RunOptions): Promise<Report> {
  return begin(() => fromOwnChange(goal, options), options);
}

async function begin(source: () => Promise<Start>, options: RunOptions): Promise<Report> {
  if (options.dryRun) return rehearse(await source(), options);
  let start = await interruptibly(source, options, "No task was started.");
  let { budget } = options;
  if (options.scout) {
    const scouted = await scout(start, options);
    if (scouted.status !== "ok") return taskReport(scouted);
    start = { ...start, input: { ...start.input, from: scouted.id } };
    // One budget for both. A request must leave the change something.
    budget &&= Math.max(budget - (scouted.cost_usd ?? 0), 1e-6);
  }
  const task = await send(start, { ...options, budget });
  const { document, text } = options.detach
    ? { document: task, text: `Next: countersign wait ${task.id}` }
    : await seeThrough(start.client, task, options);
  return { document: { ...document, held_back: start.heldBack }, text };
}

async function interruptibly<T>(work: () => Promise<T>, options: RunOptions, message: string): Promise<T> {
  using _interrupt = onInterrupt(options, () => ({ status: "cancelled", message }));
  return await work();
}

async function send(start: Start, options: RunOptions): Promise<TaskView> {
  const key = parseFlag("--idempotency-key", IdempotencyKey.optional(), options.idempotencyKey);
  const task = await interruptibly(
    () => submitTask(start.client, requestOf(start, options), key),
    options,
    "The task may have started.\nTo find it: countersign list\nTo cancel it: countersign cancel ID",
  );
  tell(`Task ${task.id}: ${describeWork(task)}`);
  if (options.worker === undefined && !task.authored && task.strategy === null) {
    const told = task.routing?.reasons.filter(({ step }) => step !== "judged" || !task.routing?.delegate) ?? [];
    for (const reason of told) tell(`  ${describeReason(reason)}`);
  }
  if (task.reviewer) tell(`Max, with ${task.reviewer.route} as the reviewer: ${String(task.mode_reason)}.`);
  for (const note of task.notes) tell(note);
  return task;
}

function describeWork(task: TaskView): string {
  if (task.strategy === "lead") return `${task.worker.route} leads, and its workers may change ${describeScope(task)}`;
  if (task.strategy === "council") return `a council of ${String(task.children.length)}`;
  if (task.strategy !== null) return count(task.children.length, task.strategy === "best_of" ? "attempt" : "subtask");
  if (task.answers) return `${task.kind}, by ${task.worker.route}`;
  const gates = task.required_gates.map((gate) => clip(describeGate(gate), 100));
  const subject = task.authored ? "your change" : `${task.worker.route} may change ${describeScope(task)}, and`;
  return `${subject} must pass: ${gates.join("; ")}`;
}

/** On the change's own snapshot, and only once the change is known to be able to start. */
async function scout(start: Start, options: RunOptions): Promise<TaskView> {
  if (start.batch) throw new Failure("needs_context", "--scout is for one change, and not for each of a batch.");
  if (start.input.from !== undefined) throw new Failure("needs_context", "Give --scout or --from, not both.");
  const { routing } = await start.client.post("/dry-run", requestOf(start, options), DryRun);
  const { goal, plan, acceptance_criteria, priority, runs_on } = start.input;
  const asked = TaskInput.parse({ kind: "scout", goal, plan, acceptance_criteria, private: routing.private });
  const input = { ...asked, priority, runs_on, gates: start.input.gates.filter(isHidden) };
  const { budget, json, idempotencyKey: key } = options;
  const idempotencyKey = key && `scout ${sha256(key)}`;
  return follow(start.client, await send({ ...start, input }, { budget, json, idempotencyKey }), options);
}

async function rehearse(start: Start, options: RunOptions): Promise<Report> {
  const plan = await start.client.post("/dry-run", requestOf(start, options), DryRun);
  const { document, text } = ok("No task was started, and nothing was spent.", { ...plan, held_back: start.heldBack });
  return { document, text: `${renderDryRun(plan)}\n\n${text}` };
}
