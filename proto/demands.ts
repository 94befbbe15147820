import { AUDIT_CHECKS } from "./delta.js";
import { asksForReview, Risk, type ReviewKeys, type ReviewPolicy, type ReviewRule } from "./review.js";
import type { Basis } from "./task.js";
import { pathMatcher } from "./path-matcher.js";
import { distinct } from "./distinct.js";

// What policy asks of a task's review.

export const SERVER_SOURCE = "the server's configuration";

interface Subject {
  spec: { risk?: Risk };
  policy: ReviewPolicy;
}

/** Each source can only add to what the others ask for. */
export function combinePolicies(sources: [source: string, keys: ReviewKeys][]): ReviewPolicy {
  return unite(
    sources.map(([source, { mode, approvers, self_approval, risk, review = [], audit }]) => ({
      risk: risk && { medium: [], high: [], ...risk },
      review: [
        ...(mode === "max" ? [{ mode }] : []),
        ...[{ approvers, self_approval }].filter(asksForReview),
        ...review,
      ].map((rule) => ({ source, ...rule })),
      refuse: refusedChecks(audit),
    })),
  );
}

function refusedChecks(audit: ReviewKeys["audit"]): string[] {
  const refused = AUDIT_CHECKS.filter((check) => (audit?.[check] ?? audit?.all) === "refuse");
  // Otherwise padding a file past what the audit reads would turn a refusal into a flag.
  return refused.length > 0 && audit?.unaudited !== "flag" ? distinct([...refused, "unaudited"]) : refused;
}

export function unite(policies: ReviewPolicy[]): ReviewPolicy {
  const all = <T>(part: (policy: ReviewPolicy) => T[] | undefined): T[] =>
    distinct(policies.flatMap((policy) => part(policy) ?? []));
  const [review, refuse] = [all(({ review }) => review), all(({ refuse }) => refuse)];
  const risk = { medium: all(({ risk }) => risk?.medium), high: all(({ risk }) => risk?.high) };
  return {
    risk: policies.some(({ risk }) => risk) ? risk : undefined,
    review: review.length > 0 ? review : undefined,
    refuse: refuse.length > 0 ? refuse : undefined,
  };
}

const rank = (risk: Risk): number => Risk.options.indexOf(risk);

export function riskOf({ spec, policy }: Subject, paths: string[]): Risk {
  const meets = (patterns: string[] = []): boolean => paths.some(pathMatcher(patterns, { broad: true }));
  const byPath = meets(policy.risk?.high) ? "high" : meets(policy.risk?.medium) ? "medium" : "low";
  return spec.risk && rank(spec.risk) > rank(byPath) ? spec.risk : byPath;
}

/** The rules that hold for a change to these paths. */
export function rulesFor(subject: Subject, paths: string[]): ReviewRule[] {
  const { review } = subject.policy;
  if (!review) return [];
  const risk = riskOf(subject, paths);
  return review.filter(
    (rule) =>
      rank(risk) >= rank(rule.risk ?? "low") && (!rule.paths || paths.some(pathMatcher(rule.paths, { broad: true }))),
  );
}

/** Tells the files that bring a rule into force. */
export function touches({ policy }: Subject, { paths, risk }: ReviewRule): (path: string) => boolean {
  const { medium = [], high = [] } = policy.risk ?? {};
  return pathMatcher(paths ?? { high, medium: [...medium, ...high], low: ["."] }[risk ?? "low"], { broad: true });
}

/**
 * Before there is a delta, a task's paths are those that its scope aims at. A scope that merely takes in a guarded
 * folder does not, or every task with no --allow would need the strictest review; the audit holds it to its word.
 */
export function aimedAt({ allowed_paths }: Pick<Basis["spec"], "allowed_paths">): string[] {
  return allowed_paths.filter((path) => path !== ".").flatMap((path) => [path, `${path.replace(/\/$/, "")}/*`]);
}

export function needsMax({ mode, other_vendor }: ReviewRule): boolean {
  return mode === "max" || other_vendor === true;
}

export function describeRule({ source, paths, risk }: ReviewRule): string {
  const conditions = [paths?.join(", "), risk && `${risk} risk`].filter(Boolean).join(" at ");
  return conditions ? `${source}, for ${conditions},` : source;
}
