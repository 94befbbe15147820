import type { FastifyRequest } from "fastify";
import * as z from "zod";
import { EVERY } from "../../proto/access.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import { findSeenRemote } from "../remotes/registry.js";
import { findSeenTask } from "../tasks/lookup.js";
import type { Principal } from "./principal.js";
import { lacksRole, repositoriesOf, requireRole, roleFor, touchedBy, type Need } from "./roles.js";

/** Who may call a route. */
export type Access =
  /** Anyone. It gives nothing of any repository, and has no principal. */
  | "public"
  /** It has no principal, and checks a signature itself. */
  | "signed"
  | "runner"
  /** Any account but a runner's. Its handler gives only what that account's roles cover. */
  | "caller"
  /** Of the server. */
  | "admin"
  /** On `every` repository, on `some` (its handler checks which), or on that of the `task` or `remote` in its path. */
  | (Need & { of: "every" | "some" | "task" | "remote" });

export const READS_TASK = { role: "viewer", of: "task" } as const;

export function needsPrincipal(access: Access): access is Exclude<Access, "public" | "signed"> {
  return access !== "public" && access !== "signed";
}

/** What a caller may not see is refused as if it did not exist. */
export async function enforce(
  db: Db,
  access: Exclude<Access, "public" | "signed">,
  principal: Principal,
  request: Pick<FastifyRequest, "params">,
): Promise<void> {
  const { kind, name } = principal;
  if ((kind === "runner") !== (access === "runner")) {
    const holders = access === "runner" ? "a runner's" : "a user's or an agent's";
    throw new HttpFailure(403, `This needs ${holders} token, and the one given names the ${kind} ${name}.`);
  }
  if (access === "runner" || access === "caller") return;
  const need = access === "admin" ? ({ role: "admin", of: "every" } as const) : access;
  switch (need.of) {
    case "every":
      requireRole(principal, need.role, EVERY);
      return;
    case "some":
      if (repositoriesOf(principal, need.role)?.length === 0) throw lacksRole(principal, need.role);
      return;
    case "task": {
      const task = await findSeenTask(db, principal, z.object({ id: z.string() }).parse(request.params).id);
      for (const repository of touchedBy(task)) requireRole(principal, roleFor(principal, need, task), repository);
      // So that the handler cannot take the start of an id for another task's.
      Object.assign(request.params as object, { id: task.id });
      return;
    }
    case "remote": {
      const remote = await findSeenRemote(db, principal, z.object({ name: z.string() }).parse(request.params).name);
      requireRole(principal, remote.addedById === principal.id ? (need.own ?? need.role) : need.role, remote.name);
    }
  }
}
