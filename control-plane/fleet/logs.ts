import type { RunnerRequest } from "../../proto/bus/messages.js";
import type { LogEntry } from "../../proto/invocation.js";
import type { Tx } from "../prisma/database.js";
import { asOutput, maskEntries } from "../secrets/entries.js";
import { masker } from "../secrets/known.js";
import { NOTHING_HELD } from "../secrets/masker.js";
import { learnSecrets } from "../secrets/sources.js";
import type { Services } from "../services.js";
import { withLease, type Lease } from "./leases.js";

/** Masks a batch and stores it. What it holds back is in the database, since any replica may get the next. */
export async function storeLog(
  services: Services,
  lease: Lease,
  { sequence, batch }: Extract<RunnerRequest, { type: "log" }>,
): Promise<void> {
  await learnSecrets(services);
  const taskId = await withLease(services, lease, async ({ tx, task }, invocationId) => {
    const where = { invocationId };
    const tail = await tx.logTail.findUnique({ where });
    const { entries, held } = maskEntries(masker(), tail ?? NOTHING_HELD, batch.entries);
    const isNew = await insert(tx, { taskId: task.id, invocationId, sequence }, entries);
    if (isNew && tail) await tx.logTail.deleteMany({ where });
    if (isNew && held.text) await tx.logTail.createMany({ data: [{ invocationId, sequence, ...held }] });
    return task.id;
  });
  services.bus.signal("task_changed", taskId);
}

/** Stores what was held back, now that no more can follow. The task must be locked. */
export async function endLog(tx: Tx, taskId: string, invocationId: string): Promise<void> {
  const where = { invocationId };
  const tail = await tx.logTail.findUnique({ where });
  if (!tail) return;
  await tx.logTail.deleteMany({ where });
  // Below a runner's numbers, and the -1 of a clean-up's note. Readers go by the order of storing.
  await insert(tx, { taskId, invocationId, sequence: -2 - tail.sequence }, asOutput(masker().end(tail)));
}

/** False for a repeat. */
async function insert(
  tx: Tx,
  row: { taskId: string; invocationId: string; sequence: number },
  entries: LogEntry[],
): Promise<boolean> {
  const data = [{ ...row, document: JSON.stringify({ version: 1, entries }) }];
  return (await tx.logBatch.createMany({ data, skipDuplicates: true })).count > 0;
}
