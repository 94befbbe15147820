import type { ServerConfig } from "../../proto/config.js";
import { CHANGE, wantsAnswer, type Kind } from "../../proto/kind.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { asksForReview, Risk, type ReviewKeys } from "../../proto/review.js";
import type { Rule, TaskClass } from "../../proto/routing.js";

// The rule table: the server's rows, then the built-in ones. For each setting, the first row that holds and has it wins.

/** They give way where the configuration has no route or reviewer to meet them. A team's own rows do not. */
const BUILT_IN: Rule[] = [
  { class: ["hard_reasoning"], rung: "orchestrator" },
  { risk: "high", rung: "workhorse", mode: "max" },
  { class: ["must_be_right"], rung: "workhorse", mode: "max" },
  { class: ["images", "review"], rung: "workhorse" },
  { class: ["long_read"], other_provider: true },
];

export interface Facts {
  kind?: Pick<Kind, "name" | "output">;
  class: TaskClass;
  risk: Risk;
  private: boolean;
  paths: string[];
}

/** The facts that no delta can change. */
export type Settled = Pick<Facts, "kind" | "class" | "private">;

export interface Setting<T> {
  value: T;
  /** Names the row. */
  source: string;
  builtIn: boolean;
}

export type Lookup = <Key extends keyof Rule>(key: Key) => Setting<NonNullable<Rule[Key]>> | undefined;

/** A reviewer is chosen only by rows that say `review`, or every row for workers would choose it too. */
export function lookUp({ rules }: ServerConfig, facts: Facts, role: "worker" | "reviewer"): Lookup {
  const holds = (rule: Rule): boolean =>
    holdsFor(rule, facts, role) &&
    Risk.options.indexOf(facts.risk) >= Risk.options.indexOf(rule.risk ?? "low") &&
    (!rule.paths || facts.paths.some(pathMatcher(rule.paths, { broad: true })));
  const rows = [
    ...rules.map((rule, index) => ({ rule, source: `rules[${String(index)}]`, builtIn: false })),
    ...(role === "worker" ? BUILT_IN : []).map((rule) => ({
      rule,
      source: `the built-in rule for ${rule.risk ? `${rule.risk} risk` : facts.class}`,
      builtIn: true,
    })),
  ].filter(({ rule }) => holds(rule));
  return (key) => {
    for (const { rule, ...row } of rows) {
      const value = rule[key];
      if (value !== undefined && (!["mode", "refuse"].includes(key) || binds(rule, facts))) return { value, ...row };
    }
    return undefined;
  };
}

/** Without `facts`, only a row that asks nothing of them holds. */
function holdsFor(rule: Rule, facts: Settled | undefined, role: "worker" | "reviewer"): boolean {
  if (rule.private !== undefined && rule.private !== facts?.private) return false;
  const ofClass = !rule.class || rule.class.some((each) => each === facts?.class);
  const kinds = [undefined, facts?.kind?.name, ...(facts && wantsAnswer(facts) ? [] : [CHANGE])];
  if (role === "worker") return kinds.includes(rule.kind) && ofClass;
  return rule.kind === "review" ? ofClass : !rule.kind && Boolean(rule.class?.includes("review"));
}

/** An answer lands nowhere, so a row refuses it or asks for its review only by naming its kind. `review` names reviewers. */
function binds({ kind }: Rule, facts: Settled | undefined): boolean {
  return !facts || !wantsAnswer(facts) || (kind !== "review" && kind === facts.kind?.name);
}

/** The least review that the server asks for. Its rows join `review`, so that they are applied to the delta too. */
export function serverDemands(config: ServerConfig, facts?: Settled): ReviewKeys {
  const rows = config.rules
    .filter(asksForReview)
    .filter((rule) => binds(rule, facts))
    .filter((rule) => holdsFor(rule, facts, "worker") || (facts && holdsFor(rule, facts, "reviewer")))
    .map(({ paths, risk, mode, other_vendor, sign_off, approvers, self_approval }) => ({
      paths,
      risk,
      mode,
      other_vendor,
      sign_off,
      approvers,
      self_approval,
    }));
  if (facts && wantsAnswer(facts)) return { review: rows };
  return { ...config, review: [...(config.review ?? []), ...rows] };
}
