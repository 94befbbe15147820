import { isPassing, type Client } from "../../proto/client.js";
import { taskEvents } from "../../proto/task-events.js";
import { taskPath } from "../../proto/task-path.js";
import { isActive, TaskView } from "../../proto/task.js";
import type { Call } from "./call.js";
import { describeTask } from "./replies.js";
import { DEFAULT_WAIT_SECONDS } from "./tool.js";

export function getTask(client: Client, id: string): Promise<TaskView> {
  return client.get(taskPath(id), TaskView);
}

/** The task once it ends or needs its caller, or as it stands when the call's time is up. The task is never stopped. */
export async function settle(call: Call, first: TaskView, seconds = DEFAULT_WAIT_SECONDS): Promise<TaskView> {
  const left = call.started + seconds * 1000 - Date.now();
  if (left <= 0 || !isActive(first)) return first;
  const over = new AbortController();
  const end = (): void => {
    over.abort();
  };
  const timer = setTimeout(end, left);
  const signal = AbortSignal.any([call.signal, over.signal]);
  let task = first;
  try {
    for await (const event of taskEvents(task.id, { connect: () => call.connect(), patient: true, signal })) {
      // Connecting again would undo the user's `stop`.
      if (event.type === "server_stopping") break;
      if (event.type !== "task") continue;
      task = event.task;
      if (isActive(task)) call.progress(`Task ${task.id}: ${task.message}`);
    }
  } catch (error) {
    if (!signal.aborted && !isPassing(error)) throw error;
  } finally {
    clearTimeout(timer);
  }
  return task;
}

export async function describeSettled(call: Call, task: TaskView, seconds?: number): Promise<string> {
  return describeTask(await settle(call, task, seconds));
}
