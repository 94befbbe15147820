import type { DeltaSummary } from "../../proto/delta.js";
import { wantsAnswer } from "../../proto/kind.js";
import { fromRaw, toRaw } from "../../proto/path.js";
import type { Bytes } from "../../proto/streams.js";
import type { Task } from "../../proto/task.js";
import { HttpFailure } from "../errors.js";
import { readLeased, withLease, type Lease } from "../fleet/leases.js";
import type { Services } from "../services.js";
import { parseCapture, type CapturedChange } from "./capture.js";
import { loadCurrentDelta, loadDelta, storeDelta } from "./deltas.js";
import { sealAndAudit } from "./sealing.js";

/** Seals, audits and stores a capture. The first one of an invocation stands; a repeat changes nothing. */
export async function receiveCapture(services: Services, lease: Lease, capture: Bytes): Promise<DeltaSummary | null> {
  const { task, manifest } = await readLeased(services.db, lease);
  if (manifest.kind === "verifier" || wantsAnswer(task)) throw new HttpFailure(403, "This invocation has no delta.");
  const captured = await parseCapture(capture, manifest.limits.delta_mb);
  const { delta: earlier, resolving, replayed } = task;
  const sealed =
    manifest.kind === "worker"
      ? await sealAndAudit(services, task, captured, { earlier, resolving })
      : await sealAndAudit(services, task, await withLocks(services, task, captured), {
          earlier,
          derived: true,
          locked: true,
          replays: replayed === undefined ? undefined : await loadDelta(services.db, task, replayed),
        });

  return withLease(services, lease, async (change) => {
    if (change.task.delta?.invocation !== manifest.id) {
      await change.dispatch({
        type: "sealed",
        invocation: manifest.id,
        delta: await storeDelta(change, manifest.id, sealed),
      });
    }
    return change.task.delta;
  });
}

/** The task's latest delta, with set-up's lock files in place of its own. Nothing else of set-up's is taken. */
async function withLocks(services: Services, task: Task, written: CapturedChange[]): Promise<CapturedChange[]> {
  const { changes, result_tree } = await loadCurrentDelta(services.db, task);
  const isLock = (path: string): boolean => task.delta?.update?.locks.includes(path) ?? false;
  using objects = (await services.repositories.open(task.snapshot.repository, [result_tree])).objects();
  const captured = written.filter(({ path, mode }) => isLock(fromRaw(path)) && mode?.startsWith("100"));
  for (const { path, after } of changes.filter((change) => !isLock(change.path))) {
    const content = after ? await objects.read(after.oid) : Buffer.alloc(0);
    captured.push({ path: toRaw(path), mode: after?.mode ?? null, content });
  }
  return captured;
}
