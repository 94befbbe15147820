import { EVERY, type Grant } from "../../proto/access.js";

type Sourced = Grant & { source?: string };

export function describeGrant({ repository, role, source }: Sourced): string {
  return `${role} on ${repository === EVERY ? "every repository" : repository}${source === "oidc" ? " (by group)" : ""}`;
}

export function describeGrants(grants: Sourced[]): string {
  return grants.map(describeGrant).join(", ") || "without a role";
}
