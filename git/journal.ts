import fs from "node:fs";
import { join } from "node:path";
import { sha256 } from "../proto/hash.js";
import { Journal, type FileState } from "../proto/journal.js";
import { acquireLock } from "../proto/lock.js";
import { fromRaw, toRaw } from "../proto/path.js";
import { Failure } from "../proto/status.js";
import { deletionsFirst, readFile, removeLeftovers, writeAll, type DiskFile, type Write } from "./worktree.js";

export interface Step extends Write {
  before: DiskFile | null;
}

export interface Rollback {
  root: string;
  task: string;
  /** Files that were edited after the interruption, and so were left alone. */
  edited: string[];
  /** Where their earlier contents are kept. */
  backups?: string;
}

const INDEX = "journal.json";

/** Makes a set of writes to one checkout all-or-nothing, across a crash. One folder per unfinished apply. */
export class Journals {
  constructor(private readonly home: string) {}

  /** Runs `work` while no other process applies to `root`. */
  async exclusively<T>(root: string, work: () => Promise<T>): Promise<T> {
    const lock = await acquireLock(join(this.home, "locks", keyOf(root)), 30_000);
    if (!lock) {
      throw new Failure("transport_error", `Another apply is still writing to ${root}. Try again when it ends.`);
    }
    try {
      return await work();
    } finally {
      lock.release();
    }
  }

  /** Call inside `exclusively`. If this throws, call `rollBack`. */
  write(root: string, task: string, steps: Step[]): void {
    const folder = this.folder(keyOf(root));
    fs.rmSync(folder, { recursive: true, force: true });
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    steps.forEach(({ before }, index) => {
      if (before) fs.writeFileSync(join(folder, String(index)), before.content, { flush: true });
    });
    const files = steps.map(({ path, before, file }) => ({
      path: fromRaw(path),
      before: stateOf(before),
      after: stateOf(file),
    }));
    const journal: Journal = { version: 1, root, task, files };
    fs.writeFileSync(join(folder, "new"), JSON.stringify(journal), { flush: true });
    fs.renameSync(join(folder, "new"), join(folder, INDEX));

    writeAll(root, steps);
    const wrong = steps.find(({ path, file }) => !sameContent(stateOf(readFile(root, path)), stateOf(file)));
    if (wrong) throw new Error(`${fromRaw(wrong.path)} does not hold what was written`);
    fs.rmSync(join(folder, INDEX));
    fs.rmSync(folder, { recursive: true });
  }

  /** Undoes every apply whose process died. */
  async recover(): Promise<Rollback[]> {
    const rollbacks: Rollback[] = [];
    for (const key of fs.existsSync(this.folder()) ? fs.readdirSync(this.folder()) : []) {
      const lock = await acquireLock(join(this.home, "locks", key), 0);
      if (!lock) continue;
      try {
        const rollback = this.undo(this.folder(key));
        if (rollback) rollbacks.push(rollback);
      } finally {
        lock.release();
      }
    }
    return rollbacks;
  }

  /** Call inside `exclusively`. */
  rollBack(root: string): Rollback | undefined {
    return this.undo(this.folder(keyOf(root)));
  }

  private undo(folder: string): Rollback | undefined {
    const index = join(folder, INDEX);
    const journal = fs.existsSync(index) ? Journal.parse(JSON.parse(fs.readFileSync(index, "utf8"))) : undefined;
    if (!journal || !fs.existsSync(journal.root)) {
      fs.rmSync(folder, { recursive: true, force: true });
      return undefined;
    }
    const { root, task, files } = journal;
    const writes: Write[] = [];
    const edited: string[] = [];
    files.forEach(({ path, before, after }, number) => {
      removeLeftovers(root, toRaw(path));
      const now = stateOf(readFile(root, toRaw(path)));
      if (sameContent(now, before) && now?.mode === before?.mode) return;
      if (now && !sameContent(now, after)) edited.push(path);
      else {
        writes.push({
          path: toRaw(path),
          file: before && { ...before, content: fs.readFileSync(join(folder, String(number))) },
        });
      }
    });
    // One at a time, so that a file which cannot be put back does not hold up the rest.
    for (const write of deletionsFirst(writes)) {
      try {
        writeAll(root, [write]);
      } catch {
        edited.push(fromRaw(write.path));
      }
    }
    if (edited.length === 0) {
      fs.rmSync(index);
      fs.rmSync(folder, { recursive: true });
      return { root, task, edited };
    }
    const backups = join(this.home, `interrupted-apply-${task}-${String(Date.now())}`);
    fs.renameSync(folder, backups);
    return { root, task, edited, backups };
  }

  private folder(key = ""): string {
    return join(this.home, "journals", key);
  }
}

function keyOf(root: string): string {
  return sha256(root).slice(0, 16);
}

function stateOf(file: DiskFile | null): FileState | null {
  return file && { link: file.link, mode: file.mode, sha256: sha256(file.content) };
}

/** Modes are left out, since some file systems do not keep them. */
function sameContent(a: FileState | null, b: FileState | null): boolean {
  return a?.link === b?.link && a?.sha256 === b?.sha256;
}
