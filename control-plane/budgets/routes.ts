import { BudgetList, type BudgetUse } from "../../proto/budget.js";
import { distinct } from "../../proto/distinct.js";
import type { Api, Services } from "../services.js";
import { capsOn, periodOf, type Account } from "./caps.js";
import { useOf } from "./spend.js";

export function budgetRoutes(api: Api, services: Services): void {
  api.get(
    "/v1/budgets",
    {
      config: { access: { role: "viewer", of: "every" } },
      schema: { summary: "Each budget, with what its present period has spent", response: { 200: BudgetList } },
    },
    async ({ principal }) => {
      const forTasks = services.config.budgets.filter(({ per }) => per === "task").map(({ usd }) => usd);
      return {
        budgets: await listBudgets(services, principal.name),
        task_usd: forTasks.length > 0 ? Math.min(...forTasks) : null,
      };
    },
  );
}

/** For the caller, and for each user and repository that has spent this month or has a budget of its own. */
async function listBudgets({ db, config: { budgets } }: Services, caller: string): Promise<BudgetUse[]> {
  const now = new Date();
  const spenders = await db.dailySpend.findMany({
    where: { day: { gte: periodOf("month", now).start } },
    distinct: ["userName", "repository"],
    orderBy: [{ userName: "asc" }, { repository: "asc" }],
  });
  const accounts: Partial<Account>[] = [
    { user: caller },
    ...spenders.map(({ userName, repository }) => ({ user: userName, repository })),
    ...budgets.map(({ per, name }) => ({ [per]: name })),
  ];
  const caps = distinct(accounts.flatMap((account) => capsOn(budgets, account))).filter(
    ({ per, name }) => per === "team" || name !== undefined,
  );
  return (await useOf(db, caps, "", now)).map(({ cap, settled, reserved }) => ({
    per: cap.per,
    name: cap.name ?? null,
    every: String(cap.every),
    usd: cap.microUsd / 1e6,
    spent_usd: (settled + reserved) / 1e6,
    warning: settled + reserved >= cap.warn_at * cap.microUsd,
    resets_at: periodOf(cap.every, now).end.toISOString(),
  }));
}
