import * as z from "zod";
import { Actor, samePrincipal } from "./actor.js";
import { distinct } from "./distinct.js";
import type { ReviewRule } from "./review.js";
import { count } from "./text.js";

// How many must approve a change, and who may not. The server and `verify` work it out alike.

const Named = Actor.pick({ kind: true, name: true });
type Named = z.infer<typeof Named>;

/** It is met by that many different holders of the approver role. */
export const Quorum = z.object({
  /** The file or the role that asks for it. */
  source: z.string(),
  needed: z.int().positive(),
  /** False where an agent or a service account may do. */
  people: z.boolean(),
  excludes: z.array(Named),
});
export type Quorum = z.infer<typeof Quorum>;

/** A quorum that is not met yet. `needed` counts those in `given` too. */
export const QuorumView = z.object({ needed: z.int(), given: z.array(z.string()), excludes: z.array(z.string()) });
export type QuorumView = z.infer<typeof QuorumView>;

/** Those whose own a task is. */
export interface Owners {
  starter: Named;
  /** The starter wrote the change. */
  authored: boolean;
  /** The other users who have revised it. */
  revisers: string[];
}

export function named({ kind, name }: Named): Named {
  return { kind, name };
}

/** Those whose approval counts for nothing under a rule. */
export function barredBy({ self_approval }: ReviewRule, { starter, authored }: Omit<Owners, "revisers">): Named[] {
  return authored || self_approval === false ? [named(starter)] : [];
}

export function quorumsFor(rules: ReviewRule[], owners: Owners): Quorum[] {
  const quorums = rules.flatMap((rule) => {
    const { source, sign_off, self_approval, approvers } = rule;
    const quorum = (needed: number, excludes: Named[]): Quorum => ({ source, needed, people: true, excludes });
    // A sign-off is that one other person already.
    const needed = approvers ?? (self_approval === false && !sign_off ? 1 : 0);
    // A revision can dictate the whole change. Barring its sender outright would leave a team of two with nobody.
    const neverAlone = self_approval === false && needed < 2 ? owners.revisers : [];
    return [
      ...(needed > 0 ? [quorum(needed, barredBy(rule, owners))] : []),
      ...neverAlone.map((name) => quorum(1, [{ kind: "user", name }])),
    ];
  });
  return distinct(quorums);
}

export function isAmong(who: Named, these: Named[]): boolean {
  return these.some((each) => samePrincipal(each, who));
}

/** Each of these once, but for those whom the quorum excludes. */
export function countedBy({ excludes }: Quorum, approvers: Named[]): Named[] {
  return distinct(approvers.filter((each) => !isAmong(each, excludes)).map(named));
}

export function viewQuorum({ needed, excludes }: Quorum, given: Named[]): QuorumView {
  return { needed, given: given.map(({ name }) => name), excludes: excludes.map(({ name }) => name) };
}

/** Who is still needed, as in "1 more approver other than developer or tester". */
export function describeShortage({ needed, given, excludes }: QuorumView): string {
  const others = [...excludes, ...given];
  const who = count(needed - given.length, given.length > 0 ? "more approver" : "approver");
  return others.length > 0 ? `${who} other than ${others.join(" or ")}` : who;
}

export function describeQuorum(quorum: Quorum, given: Named[] = []): string {
  const { people, needed } = quorum;
  const kind = needed - given.length === 1 ? " (a person)" : " (people)";
  return describeShortage(viewQuorum(quorum, given)) + (people ? kind : "");
}

/** Everyone whom a task still needs, apart from its lead and its reviewer. */
export function stillNeeded({ sign_offs, quorums }: { sign_offs: string[][]; quorums: QuorumView[] }): string[] {
  return distinct([...sign_offs.map((names) => names.join(" or ")), ...quorums.map(describeShortage)]);
}
