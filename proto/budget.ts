import * as z from "zod";
import { listOf, Prose } from "./fields.js";
import { spelt, TEXT } from "./spellings.js";

const AMOUNT = "must be an amount of dollars, such as 20 or 0.50";
const SHARE = "must be a share of the budget, such as 0.8 or 80%";

const Dollars = spelt(
  [TEXT],
  (value) =>
    typeof value === "string" && /^\s*\$?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?\s*$/.test(value)
      ? Number(value.replace(/[$,]/g, ""))
      : value,
  z.number(AMOUNT).min(0, AMOUNT).max(100_000_000),
);

const Share = spelt(
  [TEXT],
  (value) =>
    typeof value === "string" && /^[\d.]+\s*%?$/.test(value.trim())
      ? parseFloat(value) / (value.includes("%") ? 100 : 1)
      : value,
  z.number().gt(0, SHARE).max(1, SHARE),
);

export const WARN_AT = 0.8;

const Key = z.strictObject({
  per: z.enum(["task", "user", "repository", "team"]).describe("Whose spend it limits."),
  name: Prose.max(200)
    .optional()
    .describe("One user or repository. It takes the place of the budget that the others have for the same period."),
  every: z
    .enum(["day", "month"])
    .optional()
    .describe("The period, by the calendar in UTC. Required, except for a task."),
});
export type BudgetKey = z.infer<typeof Key>;

function checkKey({ per, name, every }: BudgetKey, context: z.RefinementCtx): void {
  const refuse = (key: string, message: string): void => {
    context.addIssue({ code: "custom", path: [key], message });
  };
  if (per === "task" && every) refuse("every", "is not for a task, whose budget lasts its whole life");
  if (per !== "task" && !every) refuse("every", "is required: day or month");
  if (name !== undefined && (per === "task" || per === "team")) refuse("name", "is only for a user or a repository");
}

/** What tells one budget from another. */
export const BudgetKey = Key.superRefine(checkKey);

export const Budget = Key.extend({
  usd: Dollars.describe("The most that may be spent, in dollars."),
  warn_at: Share.default(WARN_AT).describe("The share at which it warns, such as 0.8 or 80%."),
}).superRefine(checkKey);
/** A running server keeps the `stored` ones, which an admin set, in its configuration beside those of the file. */
export type Budget = z.infer<typeof Budget> & { stored?: true };

export function describeBudget({
  per,
  name,
  every,
}: Pick<BudgetRule, "per"> & { name?: string | null; every?: string | null }): string {
  const whom = per === "team" ? "the team" : name ? `the ${per} ${name}` : `each ${per}`;
  return `${every === "day" ? "daily " : every === "month" ? "monthly " : ""}budget for ${whom}`;
}

export const Budgets = listOf(Budget, 10_000).default([]);

export const TaskBudget = z.number().positive().max(1_000_000);

/** A budget's present period, for one user or repository or for the team. */
export const BudgetUse = z.object({
  per: z.string(),
  name: z.string().nullable(),
  every: z.string(),
  usd: z.number(),
  /** Calls in flight count at their reservations. */
  spent_usd: z.number(),
  warning: z.boolean(),
  resets_at: z.iso.datetime(),
  /** `file` or `admin`. */
  source: z.string().default("file"),
});
export type BudgetUse = z.infer<typeof BudgetUse>;

/** A budget as it was set. */
export const BudgetRule = z.object({
  per: z.string(),
  name: z.string().nullable(),
  every: z.string().nullable(),
  usd: z.number(),
  warn_at: z.number(),
  /** `file` or `admin`. */
  source: z.string(),
});
export type BudgetRule = z.infer<typeof BudgetRule>;

export const BudgetList = z.object({
  budgets: z.array(BudgetUse),
  task_usd: z.number().nullable(),
  rules: z.array(BudgetRule).default([]),
});
export type BudgetList = z.infer<typeof BudgetList>;

/** `warning` says that the server knows nobody of the budget's name. */
export const BudgetStored = BudgetList.extend({ warning: z.string().optional() });
