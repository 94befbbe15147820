import type * as z from "zod";
import { Budget, BudgetKey, BudgetList, BudgetStored, describeBudget, type BudgetRule } from "../../proto/budget.js";
import { explainIssue } from "../../proto/issues.js";
import { Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { formatUsd } from "../../proto/usage.js";
import { connect } from "../connect.js";
import { ok, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { confirm, type Confirming } from "../terminal/confirm.js";

interface Which {
  name?: string;
  every?: string;
}

function parse<T extends z.ZodType>(schema: T, value: object, command: string): z.output<T> {
  const parsed = schema.safeParse(value, { error: explainIssue });
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const key = String(issue?.path[0]);
  const subject = key === "usd" ? "The amount" : `--${key.replace("_", "-")}`;
  throw new Failure(
    "needs_context",
    `${subject} ${String(issue?.message)}.\nNext: countersign admin budget ${command} --help`,
  );
}

function find(rules: BudgetRule[], { per, name, every }: BudgetKey, source: string): BudgetRule | undefined {
  return rules.find(
    (rule) =>
      rule.source === source && rule.per === per && rule.name === (name ?? null) && rule.every === (every ?? null),
  );
}

export async function list(options: Options): Promise<Report> {
  const reply = await (await connect(options, { current: true })).get("/budgets", BudgetList);
  if (reply.rules.length === 0) {
    return ok("No budget holds yet.\nNext: countersign admin budget set team 100 --every month", reply);
  }
  const rows = reply.rules.map(({ per, name, every, usd, warn_at, source }) => [
    per,
    name ?? "-",
    every ?? "-",
    formatUsd(usd),
    `${String(Math.round(warn_at * 100))}%`,
    source,
  ]);
  const table = renderTable([["PER", "NAME", "EVERY", "BUDGET", "WARNS AT", "SOURCE"], ...rows]);
  return {
    ...ok(`${count(rows.length, "budget")}.`, reply),
    text: `${table}\n\nFor what each has left: countersign budget`,
  };
}

export async function set(per: string, usd: string, options: Options & Which & { warnAt?: string }): Promise<Report> {
  const budget = parse(Budget, { per, usd, name: options.name, every: options.every, warn_at: options.warnAt }, "set");
  const reply = await (await connect(options)).post("/budgets", budget, BudgetStored);
  const twin = find(reply.rules, budget, "file");
  const lower =
    twin && twin.usd < budget.usd ? ` The configuration's ${formatUsd(twin.usd)} is lower, and holds too.` : "";
  const warning = reply.warning === undefined ? "" : `\nWarning: ${reply.warning}`;
  return ok(`The ${describeBudget(budget)} is set to ${formatUsd(budget.usd)}.${lower}${warning}`, reply);
}

export async function remove(per: string, options: Confirming & Which): Promise<Report> {
  const key = parse(BudgetKey, { per, name: options.name, every: options.every }, "remove");
  const client = await connect(options);
  // With none, the server says why.
  const stored = find((await client.get("/budgets", BudgetList)).rules, key, "admin");
  if (stored) await confirm(`This removes the ${describeBudget(key)}, of ${formatUsd(stored.usd)}.`, options);
  const reply = await client.post("/budgets/remove", key, BudgetList);
  const twin = find(reply.rules, key, "file");
  const still = twin ? ` The configuration's ${formatUsd(twin.usd)} still holds.` : "";
  return ok(`The stored ${describeBudget(key)} is removed.${still}`, reply);
}
