import type { LogEntry } from "../../proto/invocation.js";
import type { Tx } from "../prisma/database.js";
import { asOutput } from "../secrets/entries.js";
import { masker } from "../secrets/known.js";

/** Stores what was held back, now that no more can follow. The task must be locked. */
export async function endLog(tx: Tx, taskId: string, invocationId: string): Promise<void> {
  const where = { invocationId };
  const tail = await tx.logTail.findUnique({ where });
  if (!tail) return;
  await tx.logTail.deleteMany({ where });
  // Below a runner's numbers, and the -1 of a clean-up's note. Readers go by the order of storing.
  await insertBatch(tx, { taskId, invocationId, sequence: -2 - tail.sequence }, asOutput(masker().end(tail)));
}

/** False for a repeat. */
export async function insertBatch(
  tx: Tx,
  row: { taskId: string; invocationId: string; sequence: number },
  entries: LogEntry[],
): Promise<boolean> {
  const data = [{ ...row, document: JSON.stringify({ version: 1, entries }) }];
  return (await tx.logBatch.createMany({ data, skipDuplicates: true })).count > 0;
}
