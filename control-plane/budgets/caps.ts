import { shortName } from "../../proto/access.js";
import type { Actor } from "../../proto/actor.js";
import { WARN_AT, type Budget } from "../../proto/budget.js";
import type { ServerConfig } from "../../proto/config.js";
import type { Brief, Task } from "../../proto/task.js";
import { formatUsd } from "../../proto/usage.js";
import type { Tx } from "../prisma/database.js";

// Which budgets hold for a task.

/** Whose spend a call is. */
export interface Account {
  user: string;
  repository: string;
}

export interface Cap extends Omit<Budget, "usd"> {
  microUsd: number;
  /** False for the one that came with the task. */
  configured: boolean;
  /** The ancestor whose cap it is. A task's cap covers all below it. */
  ancestor?: string;
}

export type Payer = Pick<Brief, "created_by" | "repository_name" | "budget_micro_usd">;

export function payerOf(created_by: Actor, repository_name: string, budget_usd: number | undefined): Payer {
  return { created_by, repository_name, budget_micro_usd: budget_usd === undefined ? null : toMicroUsd(budget_usd) };
}

export function toMicroUsd(usd: number): number {
  return Math.round(usd * 1e6);
}

/** A checkout goes by its folder's name, so that everyone's copies of a repository are one. */
export function accountOf({ created_by, repository_name }: Omit<Payer, "budget_micro_usd">): Account {
  return { user: created_by.name, repository: shortName(repository_name) };
}

export function capsFor({ budgets }: ServerConfig, task: Payer): Cap[] {
  const own: Cap[] =
    task.budget_micro_usd === null
      ? []
      : [{ per: "task", microUsd: task.budget_micro_usd, warn_at: WARN_AT, configured: false }];
  return [...own, ...capsOn(budgets, accountOf(task))];
}

/** With those of its ancestors, as they stand now. */
export async function capsOver(tx: Tx, config: ServerConfig, task: Payer & Pick<Task, "parent">): Promise<Cap[]> {
  const where = { id: { in: task.parent?.above } };
  const ancestors = task.parent ? await tx.task.findMany({ where, select: { id: true, budget: true } }) : [];
  const inherited = ancestors.flatMap(({ id, budget }) =>
    capsFor(config, { ...task, budget_micro_usd: budget === null ? null : Number(budget) })
      .filter(({ per }) => per === "task")
      .map((cap) => ({ ...cap, ancestor: id })),
  );
  return [...capsFor(config, task), ...inherited];
}

/** Each with the name of the user or repository that it holds for. */
export function capsOn(budgets: Budget[], account: Partial<Account>): Cap[] {
  const subject = ({ per }: Budget): string | undefined =>
    per === "user" || per === "repository" ? account[per] : undefined;
  const named = budgets.filter((budget) => budget.name !== undefined && budget.name === subject(budget));
  const general = budgets.filter(
    (budget) =>
      budget.name === undefined && !named.some(({ per, every }) => per === budget.per && every === budget.every),
  );
  return [...named, ...general].map(({ usd, ...budget }) => ({
    ...budget,
    name: subject({ usd, ...budget }),
    microUsd: toMicroUsd(usd),
    configured: true,
  }));
}

export function periodOf(every: Cap["every"], now: Date): { start: Date; end: Date } {
  const [year, month, day] = [now.getUTCFullYear(), now.getUTCMonth(), now.getUTCDate()];
  return every === "day"
    ? { start: new Date(Date.UTC(year, month, day)), end: new Date(Date.UTC(year, month, day + 1)) }
    : { start: new Date(Date.UTC(year, month)), end: new Date(Date.UTC(year, month + 1)) };
}

export function describeCap({ per, name, every, microUsd, configured, ancestor }: Cap): string {
  const amount = formatUsd(microUsd / 1e6);
  if (ancestor) return `the budget of ${amount} for all of task ${ancestor}`;
  if (per === "task") return `the budget of ${amount}${configured ? " that each task has" : ""}`;
  return `the budget of ${amount} a ${String(every)} for the ${per}${name === undefined ? "" : ` ${name}`}`;
}

/** What makes room under a cap. */
export function remedy(cap: Cap, task: string | undefined, configPath: string): string {
  const { every, configured, stored, ancestor } = cap;
  if (!configured) return task ? `countersign budget ${ancestor ?? task} USD` : "give a larger --budget";
  const raise = stored
    ? "ask an admin to raise it with countersign admin budget set"
    : `raise it under budgets in ${configPath}`;
  return every ? `${raise}, or wait until ${periodOf(every, new Date()).end.toISOString().slice(0, 10)} (UTC)` : raise;
}
