import { EVERY, shortName } from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import type { BudgetKey } from "../../proto/budget.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";

/** A misspelt name limits nobody. One that can never match is refused, and one that matches nothing yet gets a warning. */
export async function checkName(db: Db, { per, name }: BudgetKey): Promise<string | undefined> {
  if (name === undefined) return undefined;
  const isUser = per === "user";
  if (isUser ? !PrincipalName.safeParse(name).success : name === EVERY || name !== shortName(name)) {
    const form = isUser ? "one account's name" : "one repository's name, with no slash";
    throw new HttpFailure(400, `No ${per} can be named "${name}".\nNext: give ${form}, or no name for each ${per}`);
  }
  const select = { id: true };
  const known = isUser
    ? await db.principal.findFirst({ where: { name, kind: { not: "runner" } }, select })
    : ((await db.remote.findFirst({ where: { name }, select })) ??
      (await db.task.findFirst({ where: { repo: name }, select })));
  return known ? undefined : `The server knows no ${per} named "${name}", so this limits nothing yet.`;
}
