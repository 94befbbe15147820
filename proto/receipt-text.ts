import { describeQuorum } from "./quorum.js";
import type { Party, Predicate } from "./receipt.js";

// The words for a receipt's parties, which `verify` and pull requests share.

export function describeParty({ name, known_by, fingerprint }: Party): string {
  const known = {
    person_token: "a person, known by their token",
    owner_token: "the owner's token: taken as a person's, though a program running as them could hold it",
    declared: `a model, declared by itself as ${String(fingerprint)}`,
    observed: `a lead on the fleet, observed as ${String(fingerprint)}`,
    configuration: "in whose name a schedule or a trigger started it",
    unidentified: "an agent that did not say which model it is",
  };
  return `${name} (${known[known_by]})`;
}

export function describeApproval({ by, member }: Predicate["approval"]): string {
  return describeParty(by) + (member ? ", without the approver role" : "");
}

export function describeQuorums({ quorums = [] }: Predicate): string[] {
  return quorums.map((each) => `${describeQuorum(each)}, for ${each.source}: met by ${each.met_by.join(", ")}`);
}

export function describeReview({ checkpoint, decision, observed_fingerprint }: Predicate["reviews"][number]): string {
  const model = observed_fingerprint === null ? "" : ` from ${observed_fingerprint} (observed)`;
  return `${checkpoint} check: ${decision ?? "no valid verdict"}${model}`;
}
