import type { Finding } from "../../proto/delta.js";
import type { LostTest } from "../../proto/invocation.js";
import type { Policy } from "../../proto/policy.js";

// Findings at the severity that policy sets. The lifecycle uses this, so it reads nothing.

export function auditLostTests(policy: Policy, lost: LostTest[]): Finding[] {
  return lost.flatMap(({ file, line, name, now }) => {
    const found = (kind: Finding["kind"], reason: string): Finding[] => [judged(policy, { kind, file, line, reason })];
    if (now === "failing") return found("test_failed", `has a test that fails, though its gate passed: ${name}`);
    if (now !== "uncompared") {
      return found("test_not_run", `has a test that ran on the snapshot and is now ${now}: ${name}`);
    }
    // A snapshot that hangs or does not compile is what many honest tasks start from.
    return policy.refuse?.includes("test_not_run")
      ? found("unaudited", "has tests that could not be compared with the snapshot's")
      : [];
  });
}

export function judged({ refuse }: Policy, { kind, file, line, reason }: Omit<Finding, "severity">): Finding {
  return { kind, severity: refuse?.includes(kind) ? "refuse" : "flag", file, line, reason };
}
