import type { RunnerRequest } from "../../proto/bus/messages.js";
import type { Services } from "../services.js";
import { withLease, type Lease } from "./leases.js";

export async function storeLog(
  services: Services,
  lease: Lease,
  { sequence, batch }: Extract<RunnerRequest, { type: "log" }>,
): Promise<void> {
  const taskId = await withLease(services, lease, async ({ tx, task }, invocationId) => {
    const data = [{ taskId: task.id, invocationId, sequence, document: JSON.stringify(batch) }];
    await tx.logBatch.createMany({ data, skipDuplicates: true });
    return task.id;
  });
  services.bus.signal("task_changed", taskId);
}
