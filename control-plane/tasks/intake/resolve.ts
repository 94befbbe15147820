import type { SubmitRequest } from "../../../proto/api.js";
import { placementOf } from "../../../proto/scheduling.js";
import { sourceSnapshotHash } from "../../../proto/snapshot.js";
import { Failure } from "../../../proto/status.js";
import { newSubtask, refuseOversized, type Subtask } from "../../../proto/tree.js";
import type { Principal } from "../../auth/principal.js";
import { admitSnapshot } from "../../repos/access.js";
import { memberOf } from "../../review/members.js";
import { identified } from "../../routing/identity.js";
import type { Services } from "../../services.js";
import { resolveBatch } from "../../tree/batch.js";
import { resolveCouncil } from "../../tree/council/resolve.js";
import { resolveTree } from "../../tree/resolve.js";
import { findSeenTask } from "../lookup.js";
import { openSnapshot } from "./basis.js";
import type { Resolved } from "./brief.js";

/** All that is settled before a caller's task is stored, or a Failure that says why it cannot start. */
export async function resolveTask(services: Services, principal: Principal, asked: SubmitRequest): Promise<Resolved> {
  const resolved = await resolveRequest(services, principal, asked);
  const settled = { member_of: memberOf(principal, resolved.brief), placement: placementOf(asked.task) };
  return { ...resolved, brief: { ...resolved.brief, ...settled } };
}

async function resolveRequest(services: Services, principal: Principal, asked: SubmitRequest): Promise<Resolved> {
  if (asked.purpose === "canary") {
    throw new Failure("needs_context", "A canary takes no snapshot of a repository.\nNext: POST /v1/canaries");
  }
  const lead = identified(principal);
  const { name, snapshot } = await admitSnapshot(services, principal, asked.snapshot);
  const request = { ...asked, task: await admitSource(services, principal, asked.task) };
  using opened = await openSnapshot(services, snapshot, name);
  const origin = { lead, name, opened };
  if (request.council) return await resolveCouncil(services, origin, request);
  if (!request.batch) return await resolveTree(services, origin, request);

  refuseOversized(request.batch.tasks.map((task) => task.name));
  const subtasks: Subtask[] = [];
  for (const { snapshot: own, ...input } of request.batch.tasks) {
    const elsewhere = own && sourceSnapshotHash(own) !== sourceSnapshotHash(snapshot);
    const repository = elsewhere ? await admitSnapshot(services, principal, own) : undefined;
    subtasks.push({ ...newSubtask(await admitSource(services, principal, input)), repository });
  }
  return await resolveBatch(services, origin, request, subtasks);
}

/** Spells out the id in `from`, which must be of a task that the caller may see. */
async function admitSource<T extends { from?: string }>({ db }: Services, principal: Principal, input: T): Promise<T> {
  if (input.from === undefined) return input;
  const [prefix = "", ...claim] = input.from.split(":");
  return { ...input, from: [(await findSeenTask(db, principal, prefix)).id, ...claim].join(":") };
}
