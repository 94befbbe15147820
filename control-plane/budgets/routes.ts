import { Budget, BudgetKey, BudgetList, BudgetStored } from "../../proto/budget.js";
import { keepFollowing, revisionOf } from "../admin/revisions.js";
import { actorOf } from "../auth/principal.js";
import type { Api, Services } from "../services.js";
import { listBudgets } from "./list.js";
import { checkName } from "./names.js";
import { followBudgets, removeBudget, setBudget } from "./stored.js";

export function budgetRoutes(api: Api, services: Services): void {
  const { db, config } = services;
  const response = { 200: BudgetList };
  keepFollowing(api, services, "budgets", (revision) => followBudgets(config, db, revision));

  api.get(
    "/v1/budgets",
    {
      config: { access: { role: "viewer", of: "some" } },
      schema: { summary: "Each budget that the caller may see, with what its present period has spent", response },
    },
    async ({ principal }) => {
      await followBudgets(config, db, await revisionOf(db, "budgets"));
      return listBudgets(services, principal);
    },
  );

  api.post(
    "/v1/budgets",
    {
      config: { access: "admin" },
      schema: { summary: "Store a budget, or replace a stored one", body: Budget, response: { 200: BudgetStored } },
    },
    async ({ principal, body }) => {
      const warning = await checkName(db, body);
      await setBudget(services, body, actorOf(principal));
      return { ...(await listBudgets(services, principal)), warning };
    },
  );

  api.post(
    "/v1/budgets/remove",
    { config: { access: "admin" }, schema: { summary: "Remove a stored budget", body: BudgetKey, response } },
    async ({ principal, body }) => {
      await removeBudget(services, body, actorOf(principal));
      return listBudgets(services, principal);
    },
  );
}
