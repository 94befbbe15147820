import { Failure } from "../../../proto/status.js";
import type { ScheduleConfig } from "../../../proto/trigger-config.js";
import { nextSlot } from "../../../proto/trigger-cron.js";
import { appendToLedger, type Happening } from "../../ledger/ledger.js";
import type { Tx } from "../../prisma/database.js";
import type { ScheduleRun } from "../../prisma/generated/client.js";
import type { Services } from "../../services.js";
import { newTaskId } from "../../tasks/names.js";
import { owedSlots } from "./slots.js";

// Turns a schedule's times into runs. Its row is locked meanwhile, so each time gets one run, whichever replica sees it.

export const OPEN = { in: ["starting", "running"] };
export const NO_SERVER = "No server was running the schedule at that time.";

export async function prepareSchedules({ db, config }: Services): Promise<void> {
  for (const [name, schedule] of Object.entries(config.schedules)) await prepare(db, name, schedule);
}

/** A schedule that is new, or whose times have changed, owes nothing for the past. */
async function prepare(db: Tx, name: string, { cron, time_zone }: ScheduleConfig): Promise<void> {
  await db.$executeRaw`
    INSERT INTO schedule (name, rhythm, through) VALUES (${name}, ${`${cron} ${time_zone}`}, now())
    ON CONFLICT (name) DO UPDATE SET rhythm = excluded.rhythm, through = excluded.through
    WHERE schedule.rhythm <> excluded.rhythm`;
}

export async function claimSlots({ db, config }: Services): Promise<void> {
  const rows = new Map((await db.schedule.findMany()).map(({ name, through }) => [name, through]));
  for (const [name, schedule] of Object.entries(config.schedules)) {
    const through = rows.get(name);
    // A replica with another configuration may have forgotten it.
    if (!through) await prepare(db, name, schedule);
    else if (nextSlot(schedule, through) <= new Date()) await db.$transaction((tx) => claim(tx, name, schedule));
  }
}

async function claim(tx: Tx, name: string, schedule: ScheduleConfig): Promise<void> {
  const { through, open } = await lockSchedule(tx, name);
  const { missed, due } = owedSlots(schedule, through, new Date());
  const last = due ?? missed.at(-1);
  if (!last) return;
  await tx.schedule.update({ where: { name }, data: { through: last } });

  const happenings: Happening[] = [];
  const miss = async (dueAt: Date, slots: number, reason: string): Promise<void> => {
    const run = await tx.scheduleRun.create({ data: { schedule: name, dueAt, slots, state: "missed", reason } });
    happenings.push(missedEntry(run));
  };
  if (missed[0]) await miss(missed[0], missed.length, NO_SERVER);
  if (due && open) await miss(due, 1, stillGoing(open));
  else if (due) await openRun(tx, { schedule: name, dueAt: due, slots: 1, by: null });
  await appendToLedger(tx, null, happenings);
}

/** A run ahead of its time, which takes the place of none. */
export function claimNow({ db }: Services, name: string, by: string): Promise<ScheduleRun> {
  return db.$transaction(async (tx) => {
    const { open } = await lockSchedule(tx, name);
    if (!open) return openRun(tx, { schedule: name, dueAt: new Date(), slots: 0, by });
    const next = open.state === "running" ? `wait ${String(open.taskId)}` : `schedules ${name}`;
    throw new Failure("needs_context", `${name} did not start. ${stillGoing(open)}\nNext: countersign ${next}`);
  });
}

function stillGoing({ state, taskId }: ScheduleRun): string {
  return state === "running"
    ? `The run before, task ${String(taskId)}, was still going.`
    : "The run before was still starting.";
}

export function missedEntry({ schedule, dueAt, slots, reason }: ScheduleRun): Happening {
  return { type: "schedule_missed", data: { schedule, due_at: dueAt.toISOString(), slots, reason } };
}

async function lockSchedule(tx: Tx, name: string): Promise<{ through: Date; open: ScheduleRun | null }> {
  await tx.$executeRaw`SELECT 1 FROM schedule WHERE name = ${name} FOR UPDATE`;
  const { through } = await tx.schedule.findUniqueOrThrow({ where: { name } });
  return { through, open: await tx.scheduleRun.findFirst({ where: { schedule: name, state: OPEN } }) };
}

function openRun(tx: Tx, run: Pick<ScheduleRun, "schedule" | "dueAt" | "slots" | "by">): Promise<ScheduleRun> {
  const taskId = newTaskId();
  return tx.scheduleRun.create({ data: { ...run, state: "starting", taskId, wakeAt: new Date() } });
}
