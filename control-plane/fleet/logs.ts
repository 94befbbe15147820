import type { RunnerRequest } from "../../proto/bus/messages.js";
import { maskEntries } from "../secrets/entries.js";
import { masker } from "../secrets/known.js";
import { NOTHING_HELD } from "../secrets/masker.js";
import { learnSecrets } from "../secrets/sources.js";
import type { Services } from "../services.js";
import { withLease, type Lease } from "./leases.js";
import { insertBatch } from "./log-batches.js";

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
    const isNew = await insertBatch(tx, { taskId: task.id, invocationId, sequence }, entries);
    if (isNew && tail) await tx.logTail.deleteMany({ where });
    if (isNew && held.text) await tx.logTail.createMany({ data: [{ invocationId, sequence, ...held }] });
    return task.id;
  });
  services.bus.signal("task_changed", taskId);
}
