import * as z from "zod";
import { Update } from "./environment.js";
import { domainHash, Oid, Sha256 } from "./hash.js";

export const MAX_CHANGED_FILES = 10_000;
/** Each becomes a git tree in the server's memory. */
export const MAX_CHANGED_FOLDERS = 50_000;
export const MAX_FOLDER_DEPTH = 100;

export const FileMode = z.enum(["100644", "100755", "120000"]);
export type FileMode = z.infer<typeof FileMode>;
export const SYMLINK = "120000";

export const FileVersion = z.object({ mode: FileMode, oid: Oid, sha256: Sha256 });
export type FileVersion = z.infer<typeof FileVersion>;

/** A rename is a deletion and an addition. Paths are spelt as `encodePath` spells them. */
export const Change = z.object({ path: z.string(), before: FileVersion.nullable(), after: FileVersion.nullable() });
export type Change = z.infer<typeof Change>;

export const SealedDelta = z
  .object({
    version: z.literal(1),
    snapshot_tree: Oid,
    result_tree: Oid,
    /** Sorted by the bytes of the path. Always measured from the snapshot, whichever attempt made it. */
    changes: z.array(Change),
  })
  .meta({ id: "SealedDelta" });
export type SealedDelta = z.infer<typeof SealedDelta>;

export const DeltaHashes = z.object({ worker_delta_hash: Sha256, projected_task_patch_hash: Sha256 });

export function deltaHashes({ changes, snapshot_tree, result_tree }: SealedDelta): z.infer<typeof DeltaHashes> {
  const content = (file: FileVersion | null): object | null => file && { mode: file.mode, sha256: file.sha256 };
  const entries = changes.map(({ path, before, after }) => ({ path, before: content(before), after: content(after) }));
  return {
    worker_delta_hash: domainHash("worker_delta", entries),
    projected_task_patch_hash: domainHash("projected_task_patch", { changes, snapshot_tree, result_tree }),
  };
}

export const FileSummary = z.object({
  path: z.string(),
  change: z.enum(["added", "modified", "deleted"]),
  /** Line counts; null for a binary file, whose content a diff does not show. */
  added: z.int().nullable(),
  removed: z.int().nullable(),
});
export type FileSummary = z.infer<typeof FileSummary>;

const FindingKind = z.enum(["out_of_scope", "protected", "unsafe_path"]);

/** The checks that policy sets to refuse or to flag. */
export const AUDIT_CHECKS = [
  "test_deleted",
  "test_skipped",
  "test_focused",
  "test_weakened",
  "test_undiscovered",
  "test_not_run",
  "test_failed",
  "expectation_changed",
  "gate_config",
  "shadowing",
  "suppression",
  "test_detection",
  "hard_coded",
  "secret",
  "dependency",
  "agent_instructions",
  "invisible_text",
  "unaudited",
] as const;
export type AuditCheck = (typeof AUDIT_CHECKS)[number];

export const Severity = z.enum(["refuse", "flag"]);

/** Programs read `kind` as a closed list, and bindings cover it, so each later check is reported under one of these. */
const KIND_OF_CHECK = {
  out_of_scope: "out_of_scope",
  by_product: "out_of_scope",
  protected: "protected",
  setup_input: "protected",
  unsafe_path: "unsafe_path",
  lfs: "unsafe_path",
  conflict: "unsafe_path",
  review_required: "protected",
  ...(Object.fromEntries(AUDIT_CHECKS.map((check) => [check, "protected"])) as Record<AuditCheck, "protected">),
} as const;

/** A finding as a binding covers it. */
export const BoundFinding = z.object({
  kind: FindingKind,
  severity: Severity,
  file: z.string(),
  line: z.int().nullable(),
  reason: z.string(),
});

/** A finding as it is made and stored, with the check that made it as its `kind`. */
export const Finding = BoundFinding.extend({
  kind: z.enum(Object.keys(KIND_OF_CHECK) as (keyof typeof KIND_OF_CHECK)[]),
});
export type Finding = z.infer<typeof Finding>;

export const UNTRIED_INPUT = "is an input of set-up, which ran without this change to it";

export const FindingView = BoundFinding.extend({ check: z.string().optional() }).meta({ id: "Finding" });

export function bound(finding: Finding): z.infer<typeof BoundFinding> {
  return { ...finding, kind: KIND_OF_CHECK[finding.kind] };
}

export function describeFinding({ file, line, reason }: Pick<Finding, "file" | "line" | "reason">): string {
  return `${file}${line === null ? "" : `:${String(line)}`} ${reason}`;
}

/** What a task remembers of a sealed delta. */
export const DeltaSummary = DeltaHashes.extend({
  invocation: z.string(),
  result_tree: Oid,
  files: z.array(FileSummary),
  findings: z.array(Finding),
  /** Present if it changes dependencies. */
  update: Update.optional(),
  /** Why set-up cannot take its change of dependencies. */
  update_problem: z.string().optional(),
  /** Present if a refresh made it: whether it adds or removes other lines than the delta that it replays. */
  patch_changed: z.boolean().optional(),
});
export type DeltaSummary = z.infer<typeof DeltaSummary>;
