import { setTimeout as sleep } from "node:timers/promises";
import { endLog } from "../fleet/log-batches.js";
import type { Services } from "../services.js";
import { changeTask } from "../tasks/transaction.js";
import { learnSecrets } from "./sources.js";

const SWEEP_MS = 2000;

/** An invocation whose log has text held back. */
export interface Tail {
  id: string;
  taskId: string;
}

export async function endLogs(services: Services, tails: Tail[]): Promise<void> {
  for (const { id, taskId } of tails) {
    await changeTask(services, taskId, ({ tx }) => endLog(tx, taskId, id));
    services.bus.signal("task_changed", taskId);
  }
}

/** Completes the logs whose leases ended with no result, and keeps up the secrets that the server's own log needs. */
export async function keepMasking(services: Services): Promise<void> {
  const { db, stopping, log } = services;
  while (!stopping.aborted) {
    try {
      await learnSecrets(services);
      const tails = await db.$queryRaw<Tail[]>`
        SELECT id, task_id AS "taskId" FROM log_tail JOIN invocation ON id = invocation_id WHERE state <> 'leased'`;
      await endLogs(services, tails);
    } catch (error) {
      log.warn({ err: error }, "a sweep of logs failed");
    }
    await sleep(SWEEP_MS, undefined, { signal: stopping }).catch(() => undefined);
  }
}
