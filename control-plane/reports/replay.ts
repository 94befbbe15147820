import { shortName } from "../../proto/access.js";
import type { SubmitRequest } from "../../proto/api.js";
import type { Trial } from "../../proto/report.js";
import { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import type { TaskInput } from "../../proto/task-spec.js";
import type { Principal } from "../auth/principal.js";
import { tasksOf } from "../auth/roles.js";
import type { Db } from "../prisma/database.js";
import type { Services } from "../services.js";
import { openSnapshot } from "../tasks/intake/basis.js";
import { findTask } from "../tasks/lookup.js";
import { ownGates } from "../tasks/refresh.js";
import { DOCUMENT, shortNameOf } from "./sql.js";

// An accepted task, set again for a benchmark.

/** A checkout's files are its owner's, so only that caller and an admin may send them to a model again. */
export function listReplayable(db: Db, caller: Principal, limit: number): Promise<{ id: string; goal: string }[]> {
  const { id, admin } = caller;
  return db.$queryRaw`
    SELECT task.id, left(${DOCUMENT} #>> '{spec,goal}', 200) AS goal
    FROM task JOIN repository ON repository.id = repository_id
    WHERE replayable AND (${admin}::boolean OR owner_id IS NULL OR owner_id = ${id}) AND ${tasksOf(caller, "member")}
    ORDER BY task.created_at DESC LIMIT ${limit}`;
}

/** What to submit, and as whom. It is routed as any new task is, under today's rules. */
export async function replayOf(
  services: Services,
  caller: Principal,
  prefix: string,
  trial: Trial,
): Promise<[Principal, SubmitRequest]> {
  const task = await findTask(services.db, prefix);
  const { id, spec, routing, snapshot } = task;
  if (!task.approval || !task.route || !task.delta) {
    throw new Failure(
      "needs_context",
      `Task ${id} is no worker's accepted patch, so it cannot be replayed.\nNext: countersign list`,
    );
  }
  const input: TaskInput = {
    ...spec,
    version: 1,
    kind: task.kind?.name,
    plan: spec.plan ?? undefined,
    gates: ownGates(task),
    runs_on: task.placement?.runs_on,
    class: routing?.class,
    complexity: routing?.complexity,
    private: routing?.private === true || (await hasNewSecrets(services, task)),
  };
  const { ownerId } = await services.db.repository.findUniqueOrThrow({ where: { id: snapshot.repository } });
  // The id only opens the repository. The task and its spend stay in the caller's name.
  const principal = caller.admin && ownerId !== null ? { ...caller, id: ownerId } : caller;
  return [principal, { ...trial, task: input, snapshot, purpose: "bench" }];
}

/** Whether a later snapshot, from anyone's copy of the repository, makes private what the task's own policy does not. */
async function hasNewSecrets(services: Services, task: Task): Promise<boolean> {
  const { snapshot, repository_name, created_at } = task;
  const privateIn = async (taken: Snapshot): Promise<string[]> => {
    using opened = await openSnapshot(services, taken, repository_name);
    return opened.limits.private;
  };
  const newest = await services.db.$queryRaw<{ snapshot: string }[]>`
    SELECT latest.snapshot FROM repository, LATERAL (
      SELECT d.snapshot::text FROM task, jsonb_to_record(${DOCUMENT}) AS d(snapshot jsonb, purpose text)
      WHERE repository_id = repository.id AND created_at > ${created_at}::timestamptz AND d.purpose IS NULL
      ORDER BY created_at DESC LIMIT 1
    ) latest
    WHERE repository.id = ${snapshot.repository} OR ${shortNameOf("repository.name")} = ${shortName(repository_name)}`;
  const known = await privateIn(snapshot);
  for (const row of newest) {
    const paths = await privateIn(Snapshot.parse(JSON.parse(row.snapshot)));
    if (paths.some((path) => !known.includes(path))) return true;
  }
  return false;
}
