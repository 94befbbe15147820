import { EVERY } from "../../proto/access.js";
import type { Budget, BudgetKey, BudgetList } from "../../proto/budget.js";
import { distinct } from "../../proto/distinct.js";
import type { Principal } from "../auth/principal.js";
import { holds, repositoriesOf } from "../auth/roles.js";
import type { Services } from "../services.js";
import { capsOn, periodOf, type Account } from "./caps.js";
import { useOf } from "./spend.js";

const sourceOf = ({ stored }: Pick<Budget, "stored">): string => (stored ? "admin" : "file");

/** For the caller, and for each user and repository that it may see which has spent this month or has a budget of its own. */
export async function listBudgets({ db, config: { budgets } }: Services, caller: Principal): Promise<BudgetList> {
  const sees = ({ per, name }: BudgetKey): boolean =>
    name === undefined ||
    (per === "user" ? name === caller.name || holds(caller, "viewer", EVERY) : holds(caller, "viewer", name));
  const now = new Date();
  const spenders = await db.dailySpend.groupBy({
    by: ["userName", "repository"],
    where: { day: { gte: periodOf("month", now).start } },
    orderBy: [{ userName: "asc" }, { repository: "asc" }],
  });
  const accounts: Partial<Account>[] = [
    { user: caller.name },
    ...spenders.map(({ userName, repository }) => ({ user: userName, repository })),
    ...(repositoriesOf(caller) ?? []).map((repository) => ({ repository })),
    ...budgets.map(({ per, name }) => ({ [per]: name })),
  ];
  const caps = distinct(accounts.flatMap((account) => capsOn(budgets, account))).filter(
    (cap) => (cap.per === "team" || cap.name !== undefined) && sees(cap),
  );
  const forTasks = budgets.filter(({ per }) => per === "task").map(({ usd }) => usd);
  return {
    budgets: (await useOf(db, caps, "", now)).map(({ cap, settled, reserved }) => ({
      per: cap.per,
      name: cap.name ?? null,
      every: String(cap.every),
      usd: cap.microUsd / 1e6,
      spent_usd: (settled + reserved) / 1e6,
      warning: settled + reserved >= cap.warn_at * cap.microUsd,
      resets_at: periodOf(cap.every, now).end.toISOString(),
      source: sourceOf(cap),
    })),
    task_usd: forTasks.length > 0 ? Math.min(...forTasks) : null,
    rules: budgets.filter(sees).map((budget: Budget) => {
      const { per, name = null, every = null, usd, warn_at } = budget;
      return { per, name, every, usd, warn_at, source: sourceOf(budget) };
    }),
  };
}
