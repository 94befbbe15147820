import type { InvocationResult } from "../../proto/invocation.js";
import { Failure } from "../../proto/status.js";
import { isActive, stateOf, Task } from "../../proto/task.js";
import { pinOnTask } from "../../proto/telemetry/log.js";
import { endLog } from "../fleet/log-batches.js";
import { appendToLedger, type Happening } from "../ledger/ledger.js";
import type { Tx } from "../prisma/database.js";
import { issueReceipt } from "../receipts/receipts.js";
import type { Services } from "../services.js";
import { tellObservers, type Measure } from "../telemetry/observer.js";
import { ledBy } from "../tree/lead/children.js";
import { standingOf } from "../tree/standing.js";
import { changingColumnsOf } from "./columns.js";
import { transition, type Event } from "./lifecycle.js";
import type { Effect, Step } from "./lifecycle/move.js";
import { writeManifest } from "./manifest.js";
import { tendingName } from "./names.js";
import { summarise } from "./summaries.js";

export interface TaskRow {
  document: string;
  instructions: string;
}

/** One locked task. Its new state, the effects of that and its ledger entries commit together or not at all. */
export class TaskTransaction {
  readonly happenings: Happening[] = [];
  readonly effects: Effect[] = [];
  readonly measures: Measure[] = [];
  readonly before: Task;
  task: Task;
  /** Whether it left the desk something to do. */
  tends = false;

  constructor(
    readonly tx: Tx,
    private readonly services: Services,
    private readonly row: TaskRow,
  ) {
    this.before = this.task = Task.parse(JSON.parse(row.document));
  }

  async dispatch(event: Event): Promise<void> {
    const step = transition(this.task, event, new Date().toISOString());
    if ("refused" in step) throw new Failure(step.refused.status, step.refused.message, { id: this.task.id });
    if (step.task === this.task) return;
    this.record(event.type, summarise(event));
    for (const reason of step.task.routing?.reasons.slice(this.task.routing?.reasons.length) ?? []) {
      this.record("routed", reason);
    }
    await this.take(step, { quiet: event.type === "replanned" || event.type === "stopped" });
  }

  async take({ task, effects }: Step, { quiet = false } = {}): Promise<void> {
    const [before, standing] = [standingOf(this.task), standingOf(task)];
    this.task = task;
    const { tx } = this;
    const now = new Date();
    const news = before?.outcome !== standing?.outcome || before?.told !== standing?.told;
    const parent = news ? task.parent?.above.at(-1) : undefined;
    // Before any entry in the ledger, whose lock must be the last that is taken.
    if (effects.some(({ type }) => type === "tend")) await this.askToTend(task.id);
    if (parent) await this.askToTend(parent);
    await tx.task.updateMany({
      where: { id: task.id },
      data: {
        document: JSON.stringify(task),
        ...changingColumnsOf(task),
        notBefore: task.delay?.until ?? null,
        budget: task.budget_micro_usd,
        standing: standing && JSON.stringify(standing),
        updatedAt: now,
      },
    });
    for (const effect of effects) {
      if (effect.type === "record_phase") {
        this.record("phase", effect.phase);
      } else if (effect.type === "revoke") {
        await endLog(tx, task.id, effect.invocation);
        await tx.invocation.updateMany({ where: { id: effect.invocation }, data: { state: "revoked", endedAt: now } });
        await tx.openReview.deleteMany({ where: { id: effect.invocation } });
        await closeOpenCalls(tx, task.id);
      } else if (effect.type === "review") {
        await tx.openReview.createMany({ data: [{ id: effect.review, taskId: task.id, expiresAt: new Date(0) }] });
        this.record("review_requested", { ...task.reviewing, reviewer: task.reviewer });
      } else if (effect.type === "call") {
        const { invocation: id } = effect;
        const manifest = JSON.stringify({ version: 1, id, task: task.id, kind: "call", snapshot: task.snapshot });
        const row = { id, taskId: task.id, kind: "call", state: "leased", manifest, route: JSON.stringify(task.route) };
        await tx.invocation.createMany({ data: [{ ...row, queuedAt: now, claimedAt: now }] });
        await tx.openReview.createMany({ data: [{ id, taskId: task.id, expiresAt: new Date(0) }] });
        this.record("queued", { invocation: id, kind: "call", ...describeRoute(task.route) });
      } else if (effect.type === "sign") {
        await issueReceipt(this.services, this);
      } else if (effect.type === "start") {
        const { invocation: id, kind } = effect;
        const told = { instructions: this.row.instructions, children: kind === "worker" ? await ledBy(tx, task) : [] };
        const manifest = JSON.stringify(writeManifest(this.services, task, told, { id, kind }));
        const route = kind === "worker" ? task.route : undefined;
        const worker = { route: route && JSON.stringify(route), provider: route?.provider };
        await tx.invocation.createMany({
          data: [{ id, taskId: task.id, kind, state: "queued", manifest, ...worker, queuedAt: now }],
        });
        this.record("queued", { invocation: id, kind, ...describeRoute(route) });
      }
    }
    this.effects.push(...effects);
    if (!isActive({ state: stateOf(task) }) && !quiet) {
      this.record(stateOf(task), { status: task.status, waiting_for: task.waiting_for, binding: task.binding });
    }
  }

  /** The desk tends a task once at a time, and again if this comes while it does. */
  private async askToTend(taskId: string): Promise<void> {
    this.tends = true;
    await this.tx.$executeRaw`
      INSERT INTO open_review (id, task_id, expires_at) VALUES (${tendingName(taskId)}, ${taskId}, 'epoch')
      ON CONFLICT (id) DO UPDATE SET again = true`;
  }

  record(type: string, data: Happening["data"]): void {
    this.happenings.push({ type, data });
  }
}

function describeRoute(route: Task["route"]): Happening["data"] {
  return { route: route?.name, model: route?.model, effort: route?.effort };
}

export async function closeInvocation(tx: Tx, id: string, result: InvocationResult): Promise<void> {
  const data = { state: "finished", result: JSON.stringify(result), endedAt: new Date() };
  await tx.invocation.updateMany({ where: { id }, data });
}

/** A call that a dead server never settled stays charged at its reservation. A late settlement still replaces that. */
export async function closeOpenCalls(tx: Tx, taskId: string): Promise<void> {
  await tx.modelCall.updateMany({ where: { taskId, outcome: "open" }, data: { outcome: "cut", heldUntil: null } });
}

/** `lock` must lock the task's row. Returns undefined if it finds none. */
export async function transact<Row extends TaskRow, T>(
  services: Services,
  lock: (tx: Tx) => Promise<Row[]>,
  work: (change: TaskTransaction, row: Row) => Promise<T>,
): Promise<T | undefined> {
  const done = await services.db.$transaction(async (tx) => {
    const [row] = await lock(tx);
    if (!row) return undefined;
    const change = new TaskTransaction(tx, services, row);
    const result = await work(change, row).catch((error: unknown) => {
      throw pinOnTask(error, change.task.id);
    });
    await appendToLedger(tx, change.task.id, change.happenings);
    return { change, result };
  });
  if (!done) return undefined;

  tellObservers(services, done.change);
  for (const effect of done.change.effects) {
    if (effect.type === "revoke") services.bus.signal("revoked", effect.invocation);
    if (effect.type === "review" || effect.type === "call") services.reviewDesk.wake();
    if (effect.type !== "start") continue;
    services.bus.announce(effect.invocation).catch((error: unknown) => {
      services.log.warn({ err: error, task: done.change.task.id }, "an announcement failed, and will be repeated");
    });
  }
  const { task, happenings, tends } = done.change;
  if (tends) services.reviewDesk.wake();
  if (happenings.length > 0) {
    for (const id of [task.id, ...(task.parent?.above ?? [])]) services.bus.signal("task_changed", id);
  }
  return done.result;
}

export function changeTask<T>(
  services: Services,
  id: string,
  work: (change: TaskTransaction) => Promise<T>,
): Promise<T | undefined> {
  return transact(
    services,
    (tx) => tx.$queryRaw<TaskRow[]>`SELECT document, instructions FROM task WHERE id = ${id} FOR NO KEY UPDATE`,
    work,
  );
}
