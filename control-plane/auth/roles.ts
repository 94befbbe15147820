import { atLeast, EVERY, roleOn, shortName, TASK_ACTIONS, type Role, type TaskAction } from "../../proto/access.js";
import { samePrincipal } from "../../proto/actor.js";
import type { Brief } from "../../proto/task.js";
import { distinct } from "../../proto/distinct.js";
import { HttpFailure } from "../errors.js";
import { Prisma } from "../prisma/generated/client.js";
import type { Principal } from "./principal.js";

// What a caller's roles let it see and do.

type Holder = Pick<Principal, "grants">;
type Subject = Pick<Brief, "repository_name" | "fanout" | "created_by">;

/** `own` is the lower role that is enough for whoever started the task, or added the repository. */
export interface Need {
  role: Role;
  own?: Role;
}

const STEERING: Need = { role: "approver", own: "member" };

/** A member's approval of its own task is never the last one. */
export const NEEDS: Record<TaskAction, Need> = {
  approve: STEERING,
  revise: STEERING,
  cancel: STEERING,
  push: STEERING,
};

export function holds({ grants }: Holder, role: Role, repository: string): boolean {
  return atLeast(roleOn(grants, repository), role);
}

export function lacksRole(principal: Principal, role: Role, repository?: string): HttpFailure {
  const { name, grants, token } = principal;
  const where = repository === undefined ? "a repository" : repository === EVERY ? "every repository" : repository;
  const held = repository === undefined ? undefined : roleOn(grants, repository);
  const scoped = token && (token.scope ?? token.repositories.length > 0);
  const has = `${scoped ? `this token of ${name}` : name} ${held ? `is a ${held}`.replace(" a a", " an a") : "is not"}`;
  const flag = repository === EVERY ? "" : ` --repo ${repository ?? "NAME"}`;
  const grant = `ask an admin to run countersign admin user grant ${name} ${role}${flag}`;
  return new HttpFailure(
    403,
    `This needs the role ${role} on ${where}, and ${has}.\nNext: ${scoped ? "use a token with a wider scope, or " : ""}${grant}`,
  );
}

export function requireRole(principal: Principal, role: Role, repository: string): void {
  if (!holds(principal, role, repository)) throw lacksRole(principal, role, repository);
}

/** Undefined stands for every repository. */
export function repositoriesOf(holder: Holder, role: Role = "viewer"): string[] | undefined {
  if (holds(holder, role, EVERY)) return undefined;
  return holder.grants.flatMap((grant) => (atLeast(grant.role, role) ? grant.repository : []));
}

/** A condition on the table `task`: that the holder has the role on all that it touches. */
export function tasksOf(holder: Holder, role: Role = "viewer"): Prisma.Sql {
  const names = repositoriesOf(holder, role);
  // The planner takes `<@` for rarely true, unless it is shown that most lists are empty.
  return names
    ? Prisma.sql`(task.repo = ANY(${names}::text[]) AND (task.other_repos = '{}' OR task.other_repos <@ ${names}::text[]))`
    : Prisma.sql`true`;
}

/** Its own first, then those of its subtasks. */
export function touchedBy({ repository_name, fanout }: Subject): string[] {
  const others = fanout?.subtasks.flatMap(({ repository }) => repository?.name ?? []) ?? [];
  return distinct([repository_name, ...others].map(shortName));
}

export function roleFor(principal: Principal, { role, own = role }: Need, task: Subject): Role {
  return samePrincipal(principal, task.created_by) ? own : role;
}

export function allowedActions(principal: Principal, task: Subject): TaskAction[] {
  return TASK_ACTIONS.filter((action) =>
    touchedBy(task).every((repository) => holds(principal, roleFor(principal, NEEDS[action], task), repository)),
  );
}
