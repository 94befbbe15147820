import type { SubmitRequest } from "../../proto/api.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import type { Principal } from "../auth/principal.js";
import { storeDelta } from "../evidence/deltas.js";
import { refuseIfFull } from "../fleet/capacity.js";
import type { Services } from "../services.js";
import { changingColumnsOf, fixedColumnsOf } from "./columns.js";
import type { Resolved } from "./intake/brief.js";
import { findRepeated, keyed, type Keyed } from "./intake/idempotency.js";
import { resolveTask } from "./intake/resolve.js";
import { begin } from "./lifecycle.js";
import { summariseDelta } from "./summaries.js";
import { transact } from "./transaction.js";

/**
 * Returns the task's id, which for a repeated `key` is the earlier task's.
 * A task that cannot start is refused here, and nothing of it is stored.
 */
export async function submit(
  services: Services,
  principal: Principal,
  request: SubmitRequest,
  key?: string,
): Promise<string> {
  const keys = key === undefined ? undefined : keyed(principal, key, request);
  const repeated = async (): Promise<string | undefined> => keys && findRepeated(services.db, principal, keys);
  const earlier = await repeated();
  if (earlier !== undefined) return earlier;
  try {
    await refuseIfFull(services, principal.name);
    return await accept(services, await resolveTask(services, principal, request), keys);
  } catch (error) {
    // Its first copy may have been stored meanwhile, on any replica.
    const id = await repeated();
    if (id === undefined) throw error;
    return id;
  }
}

export async function accept(
  services: Services,
  { brief, instructions, authored }: Resolved,
  keys?: Keyed,
): Promise<string> {
  const { id, snapshot, spec, route, mode, mode_reason, created_by, created_at } = brief;
  const name = `${id}-1`;
  const step = begin(brief, authored && { ...authored.summary, invocation: name });
  const row = { document: JSON.stringify(step.task), instructions };
  await transact(
    services,
    async (tx) => {
      const columns = {
        id,
        repositoryId: snapshot.repository,
        ...fixedColumnsOf(step.task),
        ...changingColumnsOf(step.task),
        createdAt: created_at,
        updatedAt: created_at,
      };
      const above = brief.parent?.above ?? [];
      // Locked, so that a parent which is being cancelled either stops this child or is seen to have ended.
      const [parent] = brief.parent
        ? await tx.$queryRaw<{ state: string }[]>`SELECT state FROM task WHERE id = ${above.at(-1)} FOR SHARE`
        : [];
      if (parent && parent.state !== "running") return [];
      const data = [{ ...columns, ...row, ...keys, above }];
      const { count } = await tx.task.createMany({ data, skipDuplicates: Boolean(parent) });
      return count > 0 ? [row] : [];
    },
    async (change) => {
      change.record("submitted", {
        by: created_by,
        kind: brief.kind?.name,
        from: brief.from,
        parent: brief.parent?.above.at(-1),
        strategy: brief.fanout?.strategy,
        spec,
        route: route?.name ?? "none",
        mode,
        mode_reason,
        source_snapshot_hash: sourceSnapshotHash(snapshot),
      });
      for (const reason of brief.routing.reasons) change.record("routed", reason);
      if (authored) change.record("sealed", summariseDelta(await storeDelta(change, name, authored)));
      await change.take(step);
    },
  );
  return id;
}
