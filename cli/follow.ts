import type { LiveEvent } from "../proto/api.js";
import { isPassing, type Client } from "../proto/client.js";
import { Failure } from "../proto/status.js";
import { taskEvents } from "../proto/task-events.js";
import { isActive, type TaskView } from "../proto/task.js";
import { connect, remotePlace } from "./connect.js";
import { tell, type Options } from "./output.js";
import { onInterrupt } from "./terminal/interrupt.js";
import { Progress } from "./terminal/progress.js";

export type LogEvent = Extract<LiveEvent, { type: "log" }>;

export interface Watcher {
  onTask?: (task: TaskView) => void;
  onLog?: (event: LogEvent) => void;
  /** Ends the watch early. */
  until?: (task: TaskView) => boolean;
  /** Clears the screen of whatever is live. */
  onEnd?: () => void;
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
  using _interrupt = onInterrupt(options, () => {
    watcher.onEnd?.();
    const message = `Task ${id} is still running.\nTo follow it: countersign wait ${id}\nTo cancel it: countersign cancel ${id}`;
    return { status: "ok", id, ...task, message };
  });
  const next = `Next: countersign wait ${id}`;
  const events = taskEvents(id, {
    connect: () => client ?? connect(options),
    logs: watcher.onLog !== undefined,
    follow,
    patient: follow,
    onLost() {
      tell("The connection to the server was lost. Trying again.");
      client = undefined;
    },
  });
  try {
    for await (const event of events) {
      if (event.type === "log") {
        watcher.onLog?.(event);
      } else if (event.type === "task") {
        task = event.task;
        if (!follow || !isActive(task) || watcher.until?.(task)) return task;
        watcher.onTask?.(task);
      } else if (remotePlace(options) === undefined) {
        // Starting it again would undo the user's `stop`.
        throw new Failure(
          "transport_error",
          `The server was stopped. Task ${id} goes on when it next starts.\n${next}`,
          { id },
        );
      }
    }
    throw new Error("the events ended before the task came to rest");
  } catch (error) {
    throw isPassing(error) ? new Failure(error.status, `${error.message}\n${next}`, { id }) : error;
  } finally {
    watcher.onEnd?.();
  }
}
