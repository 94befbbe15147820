import { needsMax, rulesFor } from "./demands.js";
import { describeGate, isHidden } from "./gate.js";
import { canonicalJson } from "./hash.js";
import { pathMatcher } from "./path-matcher.js";
import { POLICY_FILE, type PolicyFile } from "./policy.js";
import { barredBy, countedBy, describeQuorum, isAmong, quorumsFor } from "./quorum.js";
import type { Predicate } from "./receipt.js";
import type { ReviewPolicy } from "./review.js";

// What a policy asks for and a receipt does not show. A task may have started from a commit whose policy asked for less.

export const LACKS = { max: "mode: max", otherVendor: "a reviewer from another vendor" };

export function missingReview(receipt: Predicate, policy: ReviewPolicy, paths: string[]): string[] {
  const { mode, risk, lead, started_by, authored, revised_by = [], approvals, findings } = receipt;
  const rules = rulesFor({ spec: { risk }, policy }, paths);
  const owners = { starter: started_by ?? lead, authored, revisers: revised_by };
  const people = approvals
    .flatMap(({ by, member }) => (member ? [] : by))
    .filter(({ known_by }) => known_by === "person_token" || known_by === "owner_token");
  const unsigned = rules.flatMap((rule) => {
    const signed = people.some((by) => rule.sign_off?.includes(by.name) && !isAmong(by, barredBy(rule, owners)));
    return rule.sign_off && !signed ? [rule.sign_off.join(" or ")] : [];
  });
  const short = quorumsFor(rules, owners).flatMap((quorum) => {
    const given = countedBy(quorum, people);
    return given.length < quorum.needed ? [describeQuorum(quorum, given)] : [];
  });
  const sameVendor = mode === "max" && rules.some(({ other_vendor }) => other_vendor) && !hasOtherVendor(receipt);
  return [
    ...(mode !== "max" && rules.some(needsMax) ? [LACKS.max] : []),
    ...(sameVendor ? [LACKS.otherVendor] : []),
    ...[...new Set(unsigned)].map((names) => `a sign-off from ${names}`),
    ...new Set(short),
    ...(policy.refuse ?? [])
      .filter((check) => findings.some((each) => each.check === check))
      .map((check) => `no finding of ${check}`),
  ];
}

function hasOtherVendor({ reviews, lead, worker_models }: Predicate): boolean {
  const familyOf = (fingerprint: string | null | undefined): string | undefined => fingerprint?.split(":")[0];
  const reviewer = familyOf(reviews.at(-1)?.observed_fingerprint);
  const others = [lead.fingerprint, ...worker_models.map(({ observed_fingerprint }) => observed_fingerprint)];
  return reviewer !== undefined && !others.map(familyOf).includes(reviewer);
}

/** A receipt has no value of a variable, and nothing of a hidden gate, so those are only counted. */
export function missingChecks({ gates }: Predicate, policy: PolicyFile, paths: string[]): string[] {
  const ran = new Set(gates.map(({ argv, cwd, variables }) => canonicalJson({ argv, cwd, variables })));
  const hidden = policy.gates.filter(isHidden);
  const notRun = policy.gates
    .filter((gate) => !isHidden(gate))
    .filter(({ argv, cwd, env = {} }) => !ran.has(canonicalJson({ argv, cwd, variables: Object.keys(env).sort() })));
  const guarded = [POLICY_FILE, ...policy.protect, ...hidden.flatMap((gate) => gate.hidden ?? [])];
  return [
    ...notRun.map((gate) => `the gate ${describeGate(gate)}`),
    ...(gates.filter((gate) => gate.hidden).length < hidden.length ? ["a hidden gate"] : []),
    ...paths.filter(pathMatcher(guarded, { broad: true })).map((path) => `no change to ${path}`),
  ];
}
