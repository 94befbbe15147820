import { randomBytes } from "node:crypto";
import type { SubmitRequest } from "../../proto/api.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import { stateOf, type Brief } from "../../proto/task.js";
import { actorOf, type Principal } from "../auth/tokens.js";
import { distinct } from "../repos/conventions.js";
import { admitSnapshot } from "../repos/access.js";
import { preflight, resolveMode, resolveWorker } from "../routing/resolve.js";
import type { Services } from "../services.js";
import { resolveBasis } from "./basis.js";
import { begin } from "./lifecycle.js";
import { transact } from "./transaction.js";

/** Returns the new task's id. A task that cannot start is refused here, and nothing of it is stored. */
export async function submit(services: Services, principal: Principal, request: SubmitRequest): Promise<string> {
  const { brief, instructions } = await resolve(services, principal, request);
  const step = begin(brief);
  const { id, snapshot, spec, route, created_by, created_at } = brief;
  const row = { document: JSON.stringify(step.task), instructions };
  await transact(
    services,
    async (tx) => {
      const columns = {
        id,
        repositoryId: snapshot.repository,
        state: stateOf(step.task),
        createdAt: created_at,
        updatedAt: created_at,
      };
      await tx.task.createMany({ data: [{ ...columns, ...row }] });
      return [row];
    },
    async (change) => {
      change.record("submitted", {
        by: created_by,
        spec,
        route: route.name,
        source_snapshot_hash: sourceSnapshotHash(snapshot),
      });
      await change.take(step);
    },
  );
  return id;
}

async function resolve(
  services: Services,
  principal: Principal,
  request: SubmitRequest,
): Promise<{ brief: Brief; instructions: string }> {
  const { task: input, budget_usd } = request;
  const mode = resolveMode(request);
  const route = resolveWorker(services, request.worker);
  const { name, snapshot } = await admitSnapshot(services, principal, request.snapshot);

  const { goal, plan = null, allowed_paths = ["."], acceptance_criteria, constraints, out_of_scope, gates } = input;
  const own = {
    goal,
    plan,
    allowed_paths: distinct(allowed_paths),
    acceptance_criteria,
    constraints,
    out_of_scope,
    gates,
  };
  const { basis, instructions } = await resolveBasis(services, snapshot, own);
  preflight(services, route, budget_usd !== undefined);
  const brief: Brief = {
    id: randomBytes(6).toString("hex"),
    mode,
    ...basis,
    own_gates: gates,
    repository_name: name,
    route,
    budget_micro_usd: budget_usd === undefined ? null : Math.round(budget_usd * 1e6),
    created_by: actorOf(principal),
    created_at: new Date().toISOString(),
  };
  return { brief, instructions };
}
