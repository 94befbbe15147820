import { setTimeout as sleep } from "node:timers/promises";
import { isPassing, type Client } from "../proto/client.js";
import { Failure } from "../proto/status.js";
import { isActive } from "../proto/task.js";
import type { Task, TaskEvent } from "./types.js";

const RECONNECT_MS = 5 * 60_000;
const PAUSE_MS = 500;

/**
 * Returns the task once it is at rest. If the server goes away and comes back, it carries on from the same place.
 * One that never answered is not waited for, since its address is more likely wrong.
 */
export async function* taskEvents(
  client: Client,
  path: string,
  { logs, signal }: { logs: boolean; signal?: AbortSignal },
): AsyncGenerator<TaskEvent, Task> {
  let cursor = 0;
  let heard = false;
  let lostAt: number | undefined;
  for (;;) {
    let loss = new Failure("transport_error", "The server ended the task's events early.");
    try {
      for await (const event of client.events(logs ? `${path}?logs_after=${String(cursor)}` : path, signal)) {
        [heard, lostAt] = [true, undefined];
        if (event.type === "server_stopping") continue;
        yield event;
        if (event.type === "log") cursor = event.cursor;
        else if (!isActive(event.task)) return event.task;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!isPassing(error)) throw error;
      loss = error;
    }
    lostAt ??= Date.now();
    if (!heard || Date.now() - lostAt > RECONNECT_MS) throw loss;
    // The next request throws an aborted signal's own reason.
    await sleep(PAUSE_MS, undefined, { signal }).catch(() => undefined);
  }
}
