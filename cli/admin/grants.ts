import { EVERY, type Grant } from "../../proto/access.js";

export function describeGrants(grants: (Grant & { source?: string })[]): string {
  const each = grants.map(
    ({ repository, role, source }) =>
      `${role} on ${repository === EVERY ? "every repository" : repository}${source === "oidc" ? " (by group)" : ""}`,
  );
  return each.join(", ") || "without a role";
}
