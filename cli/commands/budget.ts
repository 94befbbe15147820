import { BudgetList } from "../../proto/budget.js";
import { Failure, messageOf } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { TaskView } from "../../proto/task.js";
import { formatUsd } from "../../proto/usage.js";
import { connect } from "../connect.js";
import { dollars } from "../flag-values.js";
import { ok, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { cost } from "../render/task.js";

export async function budget(id: string | undefined, typed: string | undefined, options: Options): Promise<Report> {
  if (id === undefined) return list(options);
  let budget_usd: number;
  try {
    budget_usd = dollars(typed ?? "");
  } catch (error) {
    throw new Failure("needs_context", `Give the task's new budget after its id. ${messageOf(error)}`);
  }
  const client = await connect(options);
  const task = await client.post(taskPath(id, "/budget"), { budget_usd }, TaskView);
  const { task_usd } = await client.get("/budgets", BudgetList);
  const allowed = Math.min(budget_usd, task_usd ?? Infinity);
  const why = allowed < budget_usd ? ", which is the most that any task is allowed" : "";
  const message = `Task ${task.id} may now spend ${formatUsd(allowed)} in all${why}. So far: ${cost(task)}.`;
  return ok(message, { id: task.id, budget_usd: task.budget_usd, cost_usd: task.cost_usd });
}

async function list(options: Options): Promise<Report> {
  const reply = await (await connect(options, { current: true })).get("/budgets", BudgetList);
  const { budgets, task_usd } = reply;
  const rows = budgets.map(({ per, name, every, usd, spent_usd, warning, resets_at }) => [
    name === null ? per : `${per} ${name}`,
    `${formatUsd(usd)} a ${every}`,
    formatUsd(spent_usd),
    formatUsd(Math.max(0, usd - spent_usd)),
    resets_at.slice(0, 10),
    warning ? "near its cap" : "",
  ]);
  const message =
    task_usd === null
      ? rows.length > 0
        ? "Tasks have no budget of their own, unless --budget gives one."
        : "No budget holds yet. Add one with countersign admin budget set, or under budgets in the configuration."
      : `Each task may spend ${formatUsd(task_usd)}.`;
  const table =
    rows.length > 0 ? `${renderTable([["FOR", "BUDGET", "SPENT", "LEFT", "RESETS (UTC)", ""], ...rows])}\n\n` : "";
  return { ...ok(message, reply), text: table + message };
}
