import { SYMLINK, type Change, type FileVersion } from "../proto/delta.js";
import { sha256 } from "../proto/hash.js";
import { fromRaw, toRaw, unsafePathReason, type RawPath } from "../proto/path.js";
import { Failure } from "../proto/status.js";
import type { Step } from "./journal.js";
import { filesUnder, firstNonFolder, readFile, type DiskFile } from "./worktree.js";

export interface ApplyPlan {
  steps: Step[];
  /** Paths that do not hold what the delta expects to find. Nothing may be written unless this is empty. */
  conflicts: string[];
}

/** Checks every pre-image and works out the writes. It changes nothing. */
export function planApply(root: string, changes: Change[], contentOf: (file: FileVersion) => Buffer): ApplyPlan {
  const deleted = new Set(changes.filter(({ after }) => !after).map(({ path }) => toRaw(path)));
  const conflicts = new Set<RawPath>();
  const steps = changes.map((change): Step => {
    const path = toRaw(change.path);
    const unsafe = unsafePathReason(path);
    if (unsafe) throw new Failure("scope_violation", `Nothing was written: ${change.path} ${unsafe}.`);

    const before = readFile(root, path);
    const form = change.before && before ? formOf(before, change.before) : undefined;
    if (change.before && !form) conflicts.add(path);
    if (!change.before) {
      for (const obstacle of obstacles(root, path)) if (!deleted.has(obstacle)) conflicts.add(obstacle);
    }
    if (!change.after) return { path, before, file: null };

    const link = change.after.mode === SYMLINK;
    const content = contentOf(change.after);
    const mode = link ? 0 : permissions(before, change);
    return { path, before, file: { link, mode, content: form === "crlf" && !link ? toCrlf(content) : content } };
  });
  return { steps, conflicts: [...conflicts].map(fromRaw) };
}

/** True when the checkout already holds the result of every change. */
export function isApplied(root: string, changes: Change[]): boolean {
  return changes.every(({ path, before, after }) => {
    const file = readFile(root, toRaw(path));
    if (!after || !file) return !after && !file;
    return (
      formOf(file, after) !== undefined &&
      (before?.mode === after.mode || file.link || isExecutable(file.mode) === (after.mode === "100755"))
    );
  });
}

/** `crlf` when git, under `autocrlf` or `eol`, keeps the file with CRLF on disk and LF in the repository. */
function formOf(file: DiskFile, version: FileVersion): "exact" | "crlf" | undefined {
  if (file.link !== (version.mode === SYMLINK)) return undefined;
  if (sha256(file.content) === version.sha256) return "exact";
  if (file.link || file.content.includes(0)) return undefined;
  const normalised = Buffer.from(file.content.toString("latin1").replaceAll("\r\n", "\n"), "latin1");
  return sha256(normalised) === version.sha256 ? "crlf" : undefined;
}

/** Only where git will turn the result back into the approved bytes. */
function toCrlf(content: Buffer): Buffer {
  const text = content.toString("latin1");
  return /[^\t\n\f -~\x80-\xff]/.test(text) ? content : Buffer.from(text.replaceAll("\n", "\r\n"), "latin1");
}

/** Whatever stands where a new file is to go. Ignored files count: no snapshot saw them, and they are the user's. */
function obstacles(root: string, path: RawPath): RawPath[] {
  const found = firstNonFolder(root, path);
  if (!found) return filesUnder(root, path);
  return found.stats ? [found.path] : [];
}

function isExecutable(mode: number): boolean {
  return (mode & 0o100) !== 0;
}

/** Git records only the executable bit, so the rest stays as the user had it. */
function permissions(existing: DiskFile | null, { before, after }: Change): number {
  const kept = existing && !existing.link ? existing.mode : undefined;
  if (kept !== undefined && before?.mode === after?.mode) return kept;
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- its race needs a second thread that creates files
  const base = (kept ?? 0o666 & ~process.umask()) & 0o666;
  return after?.mode === "100755" ? base | ((base & 0o444) >> 2) : base;
}
