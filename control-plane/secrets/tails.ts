import { endLog } from "../fleet/log-batches.js";
import { repeat } from "../loop.js";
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
export function keepMasking(services: Services): Promise<void> {
  return repeat(services, { everyMs: SWEEP_MS, failure: "a sweep of logs failed" }, async () => {
    await learnSecrets(services);
    const tails = await services.db.$queryRaw<Tail[]>`
      SELECT id, task_id AS "taskId" FROM log_tail JOIN invocation ON id = invocation_id WHERE state <> 'leased'`;
    await endLogs(services, tails);
  });
}
