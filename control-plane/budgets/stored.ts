import type { Actor } from "../../proto/actor.js";
import { Budget, describeBudget, type BudgetKey } from "../../proto/budget.js";
import type { ServerConfig } from "../../proto/config.js";
import { revise } from "../admin/revisions.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger, type Happening } from "../ledger/ledger.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { toMicroUsd } from "./caps.js";

// The budgets that admins set. Each replica keeps them in `config.budgets`, where they hold just as the file's do.

const revisions = new WeakMap<ServerConfig, number>();

export const isStored = ({ stored }: Budget): boolean => stored === true;

/** It makes no query unless `revision` is news. */
export async function followBudgets(config: ServerConfig, tx: Tx, revision: number): Promise<void> {
  const isNews = (): boolean => revision > (revisions.get(config) ?? 0);
  if (!isNews()) return;
  const rows = await tx.storedBudget.findMany({ orderBy: [{ per: "asc" }, { name: "asc" }, { every: "asc" }] });
  if (!isNews()) return;
  const stored = rows.map(({ per, name, every, microUsd, warnAt }): Budget => {
    const budget = {
      per,
      name: name || undefined,
      every: every || undefined,
      usd: Number(microUsd) / 1e6,
      warn_at: warnAt,
    };
    return { ...Budget.parse(budget), stored: true };
  });
  config.budgets = [...config.budgets.filter((budget) => !isStored(budget)), ...stored];
  revisions.set(config, revision);
}

function columnsOf({ per, name, every }: BudgetKey): Record<keyof BudgetKey, string> {
  return { per, name: name ?? "", every: every ?? "" };
}

export function setBudget(services: Services, budget: Budget, by: Actor): Promise<void> {
  const { per, name, every, usd, warn_at } = budget;
  const micro_usd = toMicroUsd(usd);
  const row = { ...columnsOf(budget), microUsd: micro_usd, warnAt: warn_at };
  return change(services, { type: "budget_set", data: { per, name, every, micro_usd, warn_at, by } }, (tx) =>
    tx.storedBudget.upsert({ where: { per_name_every: columnsOf(budget) }, create: row, update: row }),
  );
}

export function removeBudget(services: Services, key: BudgetKey, by: Actor): Promise<void> {
  const { config, configPath } = services;
  return change(services, { type: "budget_removed", data: { ...key, by } }, async (tx) => {
    if ((await tx.storedBudget.deleteMany({ where: columnsOf(key) })).count > 0) return;
    const index = config.budgets
      .filter((budget) => !isStored(budget))
      .findIndex(({ per, name, every }) => per === key.per && name === key.name && every === key.every);
    throw index < 0
      ? new HttpFailure(404, `There is no ${describeBudget(key)}.\nNext: countersign admin budget list`)
      : new HttpFailure(
          400,
          `The ${describeBudget(key)} is entry ${String(index + 1)} under budgets in ${configPath}.\nNext: delete it there, then run countersign admin config reload`,
        );
  });
}

async function change(
  { db, bus, config }: Services,
  entry: Happening,
  write: (tx: Tx) => Promise<unknown>,
): Promise<void> {
  const revision = await db.$transaction(async (tx) => {
    const next = await revise(tx, "budgets");
    await write(tx);
    await appendToLedger(tx, null, [entry]);
    return next;
  });
  bus.signal("revised", "budgets");
  await followBudgets(config, db, revision);
}
