import type { Actor } from "../../../proto/actor.js";
import { Failure } from "../../../proto/status.js";
import { Status, type Task } from "../../../proto/task.js";
import { clip } from "../../../proto/text.js";
import { appendToLedger } from "../../ledger/ledger.js";
import { withLock } from "../../lock.js";
import type { Tx } from "../../prisma/database.js";
import type { ScheduleRun } from "../../prisma/generated/client.js";
import type { Services } from "../../services.js";
import { findTask } from "../../tasks/lookup.js";
import { changeTask } from "../../tasks/transaction.js";
import type { Chores } from "../chores.js";
import { isUntended } from "../forget.js";
import { asFailure, isResting, isStored, launch, mayPass } from "../launch.js";
import { entryOf } from "../settings.js";
import { claimNow, claimSlots, missedEntry, NO_SERVER, OPEN } from "./claim.js";
import { isTooLate } from "./slots.js";

// A run's life: starting, running, and then finished or missed.

const RETRY_MS = 30_000;
const FailureStatus = Status.exclude(["ok"]).catch("needs_context");

export async function hasOpenRuns({ db }: Services): Promise<boolean> {
  return (await db.scheduleRun.count({ where: { state: OPEN } })) > 0;
}

export async function tendSchedules(services: Services, chores: Chores): Promise<void> {
  const { db } = services;
  // First, so that a run which is over does not cost the next its turn.
  await settleRuns(services);
  await claimSlots(services);
  const due = await db.scheduleRun.findMany({ where: { state: "starting", wakeAt: { lte: new Date() } } });
  for (const { id, schedule, wakeAt, dueAt } of due) {
    const isOwn = entryOf(services, "schedules", schedule) !== undefined;
    if (isOwn || isUntended(wakeAt ?? dueAt)) chores.start(lockOf(id), () => start(services, id));
  }
}

/** Returns the task's id, or throws what refused it. */
export async function runNow(services: Services, name: string, by: Actor): Promise<string> {
  await settleRuns(services);
  const { id } = await claimNow(services, name, by.name);
  await withLock(services, lockOf(id), () => start(services, id));
  const { taskId, status, reason } = await services.db.scheduleRun.findUniqueOrThrow({ where: { id } });
  if (taskId !== null) return taskId;
  throw new Failure(FailureStatus.parse(status), `${name} did not start. ${String(reason)}`);
}

function lockOf(run: bigint): string {
  return `schedule run ${String(run)}`;
}

async function start(services: Services, id: bigint): Promise<void> {
  const { db } = services;
  const run = await db.scheduleRun.findUniqueOrThrow({ where: { id } });
  const { taskId, dueAt, by } = run;
  if (run.state !== "starting" || taskId === null) return;
  const schedule = entryOf(services, "schedules", run.schedule);
  // A server that died here may have stored the task, and then nothing below may call the run missed.
  if (!(await isStored(services, taskId))) {
    if (!schedule) return miss(services, run, { reason: "The schedule was removed." });
    if (isTooLate(schedule, dueAt, new Date())) return miss(services, run, { reason: run.reason ?? NO_SERVER });
    try {
      const cause = { kind: "schedule", name: run.schedule } as const;
      await launch(services, taskId, schedule, schedule.task, {
        cause,
        note: `Started by the schedule ${run.schedule}.`,
      });
    } catch (error) {
      const { status, message: reason } = asFailure(services, error);
      if (!mayPass(error) || by !== null) return miss(services, run, { status, reason });
      await db.scheduleRun.update({ where: { id }, data: { status, reason, wakeAt: new Date(Date.now() + RETRY_MS) } });
      return;
    }
  }
  const { created_at } = await findTask(db, taskId);
  const wakeAt = new Date(Date.parse(created_at) + (schedule?.timeout_seconds ?? 0) * 1000);
  await db.$transaction(async (tx) => {
    const data = { state: "running", taskId, status: null, reason: null, wakeAt };
    const { count } = await tx.scheduleRun.updateMany({ where: { id, state: { in: ["starting", "missed"] } }, data });
    const entry = { type: "triggered", data: { schedule: run.schedule, due_at: dueAt.toISOString(), by } };
    if (count > 0) await appendToLedger(tx, taskId, [entry]);
  });
}

async function miss({ db }: Services, run: ScheduleRun, why: { status?: string; reason: string }): Promise<void> {
  await db.$transaction(async (tx) => {
    const data = { ...why, state: "missed", taskId: null, wakeAt: null };
    const { count } = await tx.scheduleRun.updateMany({ where: { id: run.id, state: "starting" }, data });
    if (count > 0 && run.slots > 0) await appendToLedger(tx, null, [missedEntry({ ...run, ...why })]);
  });
}

/** A run is finished once its task ends or waits for a person, since a wait costs nothing. */
async function settleRuns(services: Services): Promise<void> {
  const { db } = services;
  for (const run of await db.scheduleRun.findMany({ where: { state: "running" } })) {
    const task = await findTask(db, String(run.taskId));
    if (isResting(task)) await finish(db, run, outcomeOf(task));
    else if (run.wakeAt && run.wakeAt <= new Date()) await stop(services, run, task.id);
  }
}

async function stop(services: Services, run: ScheduleRun, id: string): Promise<void> {
  await changeTask(services, id, async (change) => {
    if (isResting(change.task)) return;
    await change.dispatch({ type: "cancelled", by: { kind: "agent", name: `schedule:${run.schedule}` } });
    const reason = `It was cancelled at its time limit (schedules.${run.schedule}.timeout_seconds).`;
    await finish(change.tx, run, { status: "timeout", reason });
  });
}

function outcomeOf({ status, message }: Task): Pick<ScheduleRun, "status" | "reason"> {
  return { status, reason: status === "ok" ? null : clip(message.replace(/\n.*/s, ""), 500) };
}

async function finish(tx: Tx, { id }: ScheduleRun, outcome: Pick<ScheduleRun, "status" | "reason">): Promise<void> {
  await tx.scheduleRun.updateMany({
    where: { id, state: "running" },
    data: { ...outcome, state: "finished", wakeAt: null },
  });
}
