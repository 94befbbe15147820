import { Failure } from "../../proto/status.js";
import { stateOf, type Task } from "../../proto/task.js";
import type { TaskInput } from "../../proto/task-spec.js";
import { isLed } from "../../proto/tree.js";
import type { Launch } from "../../proto/trigger-config.js";
import { findUser, type Principal } from "../auth/principal.js";
import { requireRole } from "../auth/roles.js";
import type { Tx } from "../prisma/database.js";
import { openRemote, type Remote } from "../remotes/registry.js";
import { takeRemoteSnapshot } from "../remotes/snapshots.js";
import type { Services } from "../services.js";
import { resolveTask } from "../tasks/intake/resolve.js";
import { accept } from "../tasks/submit.js";
import { fillRoles } from "../tree/roles.js";

// A trigger starts a task in a person's name, so that there is someone whose approval counts in Max. It never acts in
// that name again: what it does later is recorded under a name with a colon, which no token can have.

/** Stores the task under `id`, which the caller has already committed to. A repeat, from any replica, does nothing. */
export async function launch(
  services: Services,
  id: string,
  how: Launch,
  task: TaskInput,
  { cause, note }: { cause: NonNullable<Task["cause"]>; note: string },
): Promise<void> {
  if (await isStored(services, id)) return;
  const { principal, remote } = await openLaunch(services, how);
  const { snapshot, notes } = await takeRemoteSnapshot(services, remote, how.ref);
  const { worker, reviewer, lead, mode, budget: budget_usd } = how;
  const asked = { task, snapshot, worker, reviewer, lead, mode, budget_usd };
  // An issue's words fill no role.
  const request = cause.kind === "schedule" ? fillRoles(services.config, asked) : asked;
  const resolved = await resolveTask(services, principal, request);
  if (cause.kind === "issue" && isLed(resolved.brief) && resolved.brief.spec.gates.length === 0) {
    const next = `add one under triggers.${cause.name}.task.gates in ${services.configPath}`;
    throw new Failure(
      "needs_context",
      `The task has no gate but those that its lead would take from the issue.\nNext: ${next}`,
    );
  }
  const brief = { ...resolved.brief, id, cause, notes: [note, ...notes, ...(resolved.brief.notes ?? [])] };
  await accept(services, { ...resolved, brief }).catch(async (error: unknown) => {
    if (!(await isStored(services, id))) throw error;
  });
}

export async function isStored({ db }: Services, id: string): Promise<boolean> {
  return (await db.task.count({ where: { id } })) > 0;
}

/** It reaches no forge. */
export async function openLaunch(
  services: Services,
  { repo, user }: Launch,
): Promise<{ principal: Principal; remote: Remote }> {
  const remote = await openRemote(services, { name: repo });
  return { principal: await actingUser(services.db, user, repo), remote };
}

/** Throws unless that user could start a task there now. */
export async function actingUser(db: Tx, name: string, repo: string): Promise<Principal> {
  const user = await findUser(db, name);
  if (!user) {
    const next = `countersign admin user add ${name} --role approver --repo ${repo}`;
    throw new Failure("needs_context", `There is no user ${name}, or that user is disabled.\nNext: ${next}`);
  }
  requireRole(user, "member", repo);
  return user;
}

/** Nothing more happens to it until someone acts. */
export function isResting(task: Task): boolean {
  return task.waiting_for !== null || stateOf(task) === "ended";
}

/** True for an error that another try may not meet. */
export function mayPass(error: unknown): boolean {
  return !(error instanceof Failure) || error.status === "transport_error";
}

/** An unexpected error's own words are for the log only. */
export function asFailure({ log, stopping }: Services, error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (!stopping.aborted) log.error({ err: error }, "a trigger failed");
  return new Failure("transport_error", "The server failed; its log has the cause.");
}
