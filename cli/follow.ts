import { setTimeout as sleep } from "node:timers/promises";
import type { LiveEvent } from "../proto/api.js";
import { isPassing, type Client } from "../proto/client.js";
import { Failure } from "../proto/status.js";
import { isActive, type TaskView } from "../proto/task.js";
import { connect, remotePlace } from "./connect.js";
import { tell, type Options } from "./output.js";
import { onInterrupt } from "./terminal/interrupt.js";
import { Progress } from "./terminal/progress.js";

const RECONNECT_MS = 5 * 60_000;

export type LogEvent = Extract<LiveEvent, { type: "log" }>;

export interface Watcher {
  onTask?: (task: TaskView) => void;
  onLog?: (event: LogEvent) => void;
  /** Ends the watch early. */
  until?: (task: TaskView) => boolean;
  /** Clears the screen of whatever is live. */
  onEnd?: () => void;
}

export function taskPath(id: string, rest = ""): string {
  if (!/^\w+$/.test(id)) throw new Failure("needs_context", `"${id}" is not a task's id.\nNext: countersign list`);
  return `/tasks/${id}${rest}`;
}

/** The task as it is now. */
export function readTask(client: Client, id: string, options: Options): Promise<TaskView> {
  return watch(client, id, options, {}, { follow: false });
}

/** Shows progress until the task ends or next waits for its caller. Logs from before `since` are passed over. */
export async function follow(
  client: Client,
  task: TaskView,
  options: Options,
  until?: Watcher["until"],
): Promise<TaskView> {
  if (!isActive(task)) return task;
  const progress = new Progress();
  progress.update(task);
  const since = task.phases.at(-1)?.ended_at ?? task.created_at;
  return watch(client, task.id, options, {
    until,
    onTask: progress.update.bind(progress),
    onLog({ at, entries }) {
      if (at >= since) progress.log(entries);
    },
    onEnd: progress.stop.bind(progress),
  });
}

/** Reads a task's events, and carries on from the same place if the server goes away and comes back. */
export async function watch(
  first: Client,
  id: string,
  options: Options,
  watcher: Watcher,
  { follow = true } = {},
): Promise<TaskView> {
  let client: Client | undefined = first;
  let task: TaskView | undefined;
  let cursor = 0;
  let lostAt: number | undefined;
  using _interrupt = onInterrupt(options, () => {
    watcher.onEnd?.();
    const message = `Task ${id} is still running.\nTo follow it: countersign wait ${id}\nTo cancel it: countersign cancel ${id}`;
    return { status: "ok", id, ...task, message };
  });
  try {
    for (;;) {
      try {
        client ??= await connect(options);
        const query = `?follow=${String(follow)}${watcher.onLog ? `&logs_after=${String(cursor)}` : ""}`;
        for await (const event of client.events(taskPath(id, `/events${query}`))) {
          lostAt = undefined;
          if (event.type === "log") {
            cursor = event.cursor;
            watcher.onLog?.(event);
          } else if (event.type === "task") {
            task = event.task;
            if (!follow || !isActive(task) || watcher.until?.(task)) return task;
            watcher.onTask?.(task);
          } else if (remotePlace(options) === undefined) {
            // Starting it again would undo the user's `stop`.
            throw new Failure(
              "transport_error",
              `The server was stopped. Task ${id} goes on when it next starts.\nNext: countersign wait ${id}`,
              { id },
            );
          }
        }
      } catch (error) {
        const hopeless = !follow || Date.now() - (lostAt ?? Date.now()) > RECONNECT_MS;
        if (!isPassing(error)) throw error;
        if (hopeless) throw new Failure(error.status, `${error.message}\nNext: countersign wait ${id}`, { id });
      }
      if (lostAt === undefined) tell("The connection to the server was lost. Trying again.");
      lostAt ??= Date.now();
      client = undefined;
      await sleep(500);
    }
  } finally {
    watcher.onEnd?.();
  }
}
