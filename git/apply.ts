import { SYMLINK, type Change, type FileVersion } from "../proto/delta.js";
import { foldName, fromRaw, toRaw, unsafePathReason, type RawPath } from "../proto/path.js";
import { requireUnix } from "../proto/platform.js";
import { Failure } from "../proto/status.js";
import type { DiskForms } from "./disk-forms.js";
import type { Step } from "./journal.js";
import { filesUnder, firstNonFolder, isFile, isListed, readFile, type DiskFile } from "./worktree.js";

export class CaseRename extends Error {
  constructor(
    message: string,
    readonly paths: string[],
  ) {
    super(message);
  }
}

export interface ApplyPlan {
  steps: Step[];
  /** Paths that do not hold what the delta expects to find. Nothing may be written unless this is empty. */
  conflicts: string[];
  /** Paths that a sparse checkout leaves out. The steps write them, unless they are conflicts. */
  sparse: string[];
}

/** Checks every pre-image and works out the writes. It changes nothing. */
export async function planApply(
  forms: DiskForms,
  changes: Change[],
  contentOf: (file: FileVersion) => Buffer,
): Promise<ApplyPlan> {
  // Windows reads more into a name than sealing has checked: backslashes, drives, streams and devices.
  requireUnix("Writing a change to a checkout", "deliver it as a branch: countersign push ID");
  const { root } = forms;
  for (const { path } of changes) {
    const unsafe = unsafePathReason(toRaw(path));
    if (unsafe) throw new Failure("scope_violation", `Nothing was written: ${path} ${unsafe}.`);
  }
  // Whatever runs a program comes first, so that the files are read as late as can be.
  const [contents, leftOut] = await Promise.all([forms.toWrite(contentOf), forms.leftOut()]);
  const deleted = new Set(changes.filter(({ after }) => !after).map(({ path }) => toRaw(path)));
  const conflicts = new Set<RawPath>();
  const sparse: string[] = [];
  const steps: Step[] = [];
  for (const change of changes) {
    const path = toRaw(change.path);
    const [before, content] = [readFile(root, path), contents.get(path)];
    if (leftOut.has(path)) sparse.push(change.path);
    // Only the index could say that a file which is not on disk has been deleted.
    if (!change.before || (!before && content && leftOut.has(path))) {
      for (const obstacle of obstacles(root, path)) if (!deleted.has(obstacle)) conflicts.add(obstacle);
    } else if (!before || !(await forms.holds(path, before, change.before))) conflicts.add(path);

    const link = change.after?.mode === SYMLINK;
    steps.push({
      path,
      before,
      file: content ? { link, mode: link ? 0 : permissions(before, change), content } : null,
    });
  }
  refuseCaseRenames(root, conflicts, deleted);
  return { steps, conflicts: [...conflicts].map(fromRaw), sparse };
}

/** True when the checkout already holds the result of every change. */
export async function isApplied(forms: DiskForms, changes: Change[]): Promise<boolean> {
  for (const { path, before, after } of changes) {
    const file = readFile(forms.root, toRaw(path));
    if (!after && !file && !(await forms.skipped()).has(toRaw(path))) continue;
    if (!after || !file || !(await forms.holds(toRaw(path), file, after))) return false;
    if (before?.mode !== after.mode && !file.link && isExecutable(file.mode) !== (after.mode === "100755")) {
      return false;
    }
  }
  return true;
}

/** Whatever stands where a new file is to go. Ignored files count: no snapshot saw them, and they are the user's. */
function obstacles(root: string, path: RawPath): RawPath[] {
  const found = firstNonFolder(root, path);
  if (!found) return filesUnder(root, path);
  return found.stats ? [found.path] : [];
}

/** Git would go on listing the old name, since `apply` leaves the index alone, and the user would commit that. */
function refuseCaseRenames(root: string, conflicts: Set<RawPath>, deleted: Set<RawPath>): void {
  if (conflicts.size === 0) return;
  const fold = (path: RawPath): string => path.split("/").map(foldName).join("/");
  const oldPaths = new Map([...deleted].map((path) => [fold(path), path.split("/")]));
  for (const path of conflicts) {
    const names = path.split("/");
    const oldNames = oldPaths.get(fold(path)) ?? names;
    const depth = names.findIndex((name, index) => name !== oldNames[index]) + 1;
    const [from, to] = [oldNames.slice(0, depth).join("/"), names.slice(0, depth).join("/")];
    if (depth === 0 || !isFile(root, path) || isListed(root, to)) continue;
    const message = `this disk ignores case, so git would miss the renaming of ${fromRaw(from)} to ${fromRaw(to)}.`;
    throw new CaseRename(message, [...conflicts].map(fromRaw));
  }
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
