import * as z from "zod";
import { listOf, Name, Prose, RepositoryPath } from "./fields.js";
import { Risk, RuleKeys } from "./review.js";
import { Effort, Route, Rung } from "./route.js";
import { spelt, FLAG } from "./spellings.js";

export const CLASSES = [
  "trivial_edit",
  "bulk_code",
  "must_be_right",
  "hard_reasoning",
  "long_read",
  "images",
  "review",
] as const;

function anyCase(name: string): string {
  return name.replace(/./g, (letter) => (letter === "_" ? "[\\s_-]+" : `[${letter}${letter.toUpperCase()}]`));
}

/** People write "must be right" and "must-be-right" too. */
export const TaskClass = spelt(
  [{ type: "string", pattern: `^\\s*(${CLASSES.map(anyCase).join("|")})\\s*$` }],
  (value) =>
    typeof value === "string"
      ? value
          .trim()
          .toLowerCase()
          .replace(/[\s-]+/g, "_")
      : value,
  z.enum(CLASSES),
);
export type TaskClass = z.infer<typeof TaskClass>;

export const Complexity = z.enum(["low", "medium", "high"]);
export type Complexity = z.infer<typeof Complexity>;

const CONDITIONS = ["kind", "class", "risk", "private", "paths"];

/** One row of the rule table. It holds for a task that meets all of its conditions. */
export const Rule = z
  .strictObject({
    kind: Name.optional().describe("Holds for tasks of this kind."),
    class: listOf(TaskClass, CLASSES.length).optional().describe("Holds for a task of one of these classes."),
    private: z.boolean().optional().describe("Holds for a task that is, or is not, private."),
    ...RuleKeys,
    routes: listOf(Name, 100)
      .refine((names) => names.length > 0, "must name a route")
      .optional()
      .describe("The routes to try, in order."),
    rung: Rung.optional().describe("The lowest rung that will do."),
    effort: Effort.optional().describe("In place of the route's effort."),
    other_provider: z.boolean().optional().describe("Prefers routes whose model has another maker than the caller's."),
    refuse: Prose.max(500).optional().describe("Refuses the task, with these words."),
  })
  .refine(
    (rule) => Object.keys(rule).some((key) => !CONDITIONS.includes(key)),
    "a rule needs routes, rung, effort, other_provider, refuse, mode, other_vendor, sign_off, approvers or self_approval",
  );
export type Rule = z.infer<typeof Rule>;

/** The keys with which a server or a repository limits where work may go. */
export const LimitKeys = {
  private: spelt(
    [FLAG],
    (value) => (typeof value === "boolean" ? (value ? ["."] : []) : value),
    listOf(RepositoryPath, 1000),
  )
    .optional()
    .describe("The paths that only cleared providers may see. `true` is the whole repository."),
  max_effort: Effort.optional().describe("The ceiling on any call's effort."),
};
export type LimitKeys = z.infer<z.ZodObject<typeof LimitKeys>>;

/** One line of why a task went where it did. */
export const Reason = z.object({
  /** `classified`, `judged`, `skipped`, `chosen` or `left`. Later releases may add more. */
  step: z.string(),
  route: z.string().nullable(),
  reason: z.string(),
});
export type Reason = z.infer<typeof Reason>;

/** How a task was routed, as callers see it. */
export const RoutingView = z.object({
  class: z.string(),
  complexity: z.string(),
  risk: Risk,
  /** True if its models may see private paths. All of them are then cleared for that. */
  private: z.boolean(),
  /** The judgement on whether the work is worth delegating. */
  delegate: z.boolean(),
  reasons: z.array(Reason),
});

export const Routing = RoutingView.extend({
  class: z.enum(CLASSES),
  complexity: Complexity,
  /** Every route that may work on it, in order. The plan's binding covers them all. */
  ladder: z.array(Route),
  /** The names of those that it can still move to. */
  ahead: z.array(z.string()),
  /** The names of those that it gave up for an outage. */
  down: z.array(z.string()),
  /** Attempts that earlier routes used since the last revision. */
  spent_attempts: z.int(),
  step_ups: z.int(),
});
export type Routing = z.infer<typeof Routing>;

export function describeReason({ step, route, reason }: Reason): string {
  return `${step}${route === null ? "" : ` ${route}`}: ${reason}`;
}

export const Pause = z.object({ provider: z.string(), until: z.iso.datetime(), reason: z.string() });
export type Pause = z.infer<typeof Pause>;
