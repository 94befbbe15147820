import { CONFLICT_MARKER } from "../../git/merge.js";
import type { Change, Finding } from "../../proto/delta.js";
import { fromRaw } from "../../proto/path.js";
import { POLICY_FILE } from "../../proto/policy.js";
import type { Brief, ConflictedFile } from "../../proto/task.js";
import { unseenMatcher, type Secrets } from "../repos/hidden.js";
import type { CapturedChange } from "./capture.js";
import { pathMatcher } from "../../proto/path-matcher.js";

export function audit(task: Pick<Brief, "spec" | "policy" | "parent">, changes: Change[]): Finding[] {
  const { spec, policy, parent } = task;
  const scopes = [spec.allowed_paths, ...(parent?.bounds?.scopes ?? [])];
  const matchers = scopes.map((scope) => pathMatcher(scope, { broad: false }));
  const allowed = (file: string): boolean => matchers.every((matches) => matches(file));
  const isProtected = pathMatcher([POLICY_FILE, ...policy.protect], { broad: true });
  return changes.flatMap(({ path: file }): Finding[] => {
    const refusal = { severity: "refuse", file, line: null } as const;
    if (isProtected(file)) return [{ ...refusal, kind: "protected", reason: `is protected (see ${POLICY_FILE})` }];
    return allowed(file) ? [] : [{ ...refusal, kind: "out_of_scope", reason: "is outside the allowed paths" }];
  });
}

export const HIDDEN_PATH = "is protected, and the change to it was left out";

/** Takes changes to hidden and private files out of a capture, or the patch and the findings on it would quote those files. */
export function withoutHidden(
  secrets: Secrets,
  captured: CapturedChange[],
): { kept: CapturedChange[]; findings: Finding[] } {
  const hidden = unseenMatcher(secrets);
  const files = captured.map(({ path }) => fromRaw(path)).filter(hidden);
  return {
    kept: files.length > 0 ? captured.filter(({ path }) => !hidden(fromRaw(path))) : captured,
    findings: files.map((file) => ({ kind: "protected", severity: "refuse", file, line: null, reason: HIDDEN_PATH })),
  };
}

/** A gate need not read a file that had a conflict, and some conflicts leave no marker, so each is reported. */
export function auditConflicts(conflicts: ConflictedFile[], captured: CapturedChange[]): Finding[] {
  if (conflicts.length === 0) return [];
  const changes = new Map(captured.map((change) => [fromRaw(change.path), change]));
  return conflicts.map(({ path: file, reason }): Finding => {
    const change = changes.get(file);
    const lines = change?.content.toString("latin1").split("\n") ?? [];
    const line = lines.findIndex((text) => CONFLICT_MARKER.test(text)) + 1;
    if (line) return { kind: "conflict", severity: "refuse", file, line, reason: "still holds a conflict marker" };
    const settled = change ? "check how it was settled" : "the task's own change to it is gone";
    return { kind: "conflict", severity: "flag", file, line: null, reason: `did not merge (${reason}); ${settled}` };
  });
}
