import { setTimeout as sleep } from "node:timers/promises";
import type { LiveEvent } from "../../proto/api.js";
import { LogBatch } from "../../proto/invocation.js";
import { isActive, type TaskState } from "../../proto/task.js";
import type { Db } from "../prisma/database.js";
import type { Services } from "../services.js";
import { viewTask } from "./queries.js";

export interface Subscription {
  follow: boolean;
  /** The cursor after which logs are wanted. Without it, none are sent. */
  logs_after?: number;
  /** Asked before anything is sent. The stream ends when it is false. */
  isAllowed: () => Promise<boolean>;
}

/** A signal can be lost, so the database is read this often regardless. It also keeps proxies from timing out. */
const POLL_MS = 3000;
const LOG_PAGE = 20;
/** Between two reads of a task that is still under way. A large batch is slow to read, and each child signals. */
const PAUSE_MS = { least: 250, perChild: 5 };

/** Server-sent events, until the task ends or waits for its caller. Everything is read from the database. */
export async function* liveEvents(
  { db, bus, stopping }: Services,
  id: string,
  { follow, logs_after, isAllowed }: Subscription,
): AsyncGenerator<string> {
  let wake = (): void => undefined;
  const poke = (): void => {
    wake();
  };
  const unsubscribe = bus.onSignal("task_changed", id, poke);
  const timer = setInterval(poke, POLL_MS);
  stopping.addEventListener("abort", poke);
  try {
    let cursor = logs_after;
    const nextChange = (): Promise<void> => new Promise((resolve) => (wake = resolve));
    for (let sent = ""; !stopping.aborted;) {
      const changed = nextChange();
      // The task is read first, so that its last logs cannot be missed.
      const task = await viewTask(db, id);
      for (let more = true; more;) {
        const logs = cursor === undefined ? [] : await logsAfter(db, id, cursor);
        // After each read, since a slow reader can stay behind for as long as it likes.
        if (!(await isAllowed())) return;
        yield* logs.map(frame);
        cursor = logs.at(-1)?.cursor ?? cursor;
        more = logs.length === LOG_PAGE;
      }
      const latest = frame({ type: "task", task });
      yield latest === sent ? ":\n\n" : latest;
      sent = latest;
      if (!follow || !isActive(task)) return;

      const ms = Math.max(PAUSE_MS.least, PAUSE_MS.perChild * task.children.length);
      const paused = sleep(ms, "over", { ref: false });
      await changed;
      // Only its coming to rest is told at once.
      for (let next = nextChange(); await isUnderWay(db, id, stopping); next = nextChange()) {
        if ((await Promise.race([paused, next])) === "over") break;
      }
    }
    yield frame({ type: "server_stopping" });
  } finally {
    unsubscribe();
    clearInterval(timer);
    stopping.removeEventListener("abort", poke);
  }
}

async function isUnderWay(db: Db, id: string, stopping: AbortSignal): Promise<boolean> {
  if (stopping.aborted) return false;
  const rows = await db.$queryRaw<{ state: TaskState }[]>`SELECT state FROM task WHERE id = ${id}`;
  return rows.some(isActive);
}

async function logsAfter(db: Db, taskId: string, after: number): Promise<Extract<LiveEvent, { type: "log" }>[]> {
  const rows = await db.logBatch.findMany({
    where: { taskId, id: { gt: after } },
    orderBy: { id: "asc" },
    take: LOG_PAGE,
  });
  return rows.map(({ id, invocationId, at, document }) => {
    const { entries } = LogBatch.parse(JSON.parse(document));
    return { type: "log", cursor: Number(id), invocation: invocationId, at: at.toISOString(), entries };
  });
}

function frame(event: LiveEvent): string {
  return `data: ${JSON.stringify(event)}\n\n`;
}
