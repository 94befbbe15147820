import { setTimeout as sleep } from "node:timers/promises";
import type { LiveEvent } from "./api.js";
import { isPassing, type Client } from "./client.js";
import { queryString } from "./query-string.js";
import { Failure } from "./status.js";
import { taskPath } from "./task-path.js";
import { isActive, type TaskView } from "./task.js";

const RECONNECT_MS = 5 * 60_000;
const PAUSE_MS = 500;

export interface Subscription {
  /** Called for each try, since a server can come back at another address. */
  connect: () => Client | Promise<Client>;
  logs?: boolean;
  /** False for only what has happened so far. */
  follow?: boolean;
  /** Waits even for a server that has sent no event yet. Otherwise its address is taken to be wrong. */
  patient?: boolean;
  /** Called once each time that the server goes away. */
  onLost?: () => void;
  signal?: AbortSignal;
}

/**
 * Ends once the task is at rest, and returns it. If the server goes away and comes back, it carries on from the same
 * place. If it stays away, what is thrown is still a failure that may pass.
 */
export async function* taskEvents(id: string, subscription: Subscription): AsyncGenerator<LiveEvent, TaskView> {
  const { connect, logs, follow = true, onLost, signal } = subscription;
  let { patient = false } = subscription;
  let cursor = 0;
  let lostAt: number | undefined;
  for (;;) {
    let loss: Failure | undefined;
    try {
      const query = queryString({ follow: follow ? undefined : false, logs_after: logs ? cursor : undefined });
      for await (const event of (await connect()).events(taskPath(id, `/events${query && `?${query}`}`), signal)) {
        [patient, lostAt] = [true, undefined];
        yield event;
        if (event.type === "log") cursor = event.cursor;
        else if (event.type === "task" && (!follow || !isActive(event.task))) return event.task;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!isPassing(error)) throw error;
      loss = error;
    }
    if (!patient || Date.now() - (lostAt ?? Date.now()) > RECONNECT_MS) {
      throw loss ?? new Failure("transport_error", "The server ended the task's events early.", { retry: true });
    }
    if (lostAt === undefined) onLost?.();
    lostAt ??= Date.now();
    await sleep(PAUSE_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
