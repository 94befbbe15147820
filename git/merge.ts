import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fromRaw, type RawPath } from "../proto/path.js";
import { Failure } from "../proto/status.js";
import type { ConflictedFile } from "../proto/task.js";
import { GitError, type Git } from "./git.js";
import { GITLINK, ObjectReader, parseDifferences } from "./objects.js";

/** The names of the two sides in a conflict's markers. */
export const SIDES = { ours: "checkout", theirs: "task" };
export const CONFLICT_MARKER = new RegExp(`^(<{7,} ${SIDES.ours}|>{7,} ${SIDES.theirs})(:|\\r?$)`);

export interface Merge {
  /** How the merged tree differs from `ours`. A file with a conflict holds its markers. */
  changes: { path: RawPath; mode: string | null; content: Buffer }[];
  conflicts: ConflictedFile[];
}

/** Git's own three-way merge, renames included. `git` must be a bare repository's, so that no merge driver is set. */
export async function mergeTrees(
  bare: Git,
  objects: string,
  trees: { base: string; ours: string; theirs: string },
): Promise<Merge> {
  // The commits and refs that git wants for a merge are of no use afterwards.
  const scratch = mkdtempSync(join(tmpdir(), "countersign-merge-"));
  try {
    mkdirSync(join(scratch, "objects/info"), { recursive: true });
    mkdirSync(join(scratch, "refs/heads"), { recursive: true });
    writeFileSync(join(scratch, "objects/info/alternates"), `${objects}\n`);
    writeFileSync(join(scratch, "HEAD"), "ref: refs/heads/none\n");
    const identity = { "user.name": "Countersign", "user.email": "merge@countersign.invalid" };
    const git = bare.with({ GIT_DIR: scratch }, identity);
    const base = await git.text(["commit-tree", "-m", "base", trees.base]);
    for (const side of ["ours", "theirs"] as const) {
      const commit = await git.text(["commit-tree", "-m", side, "-p", base, trees[side]]);
      writeFileSync(join(scratch, "refs/heads", SIDES[side]), `${commit}\n`);
    }
    const { tree, conflicts } = await merge(git);
    return { changes: await changesBetween(git, trees.ours, tree), conflicts };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

async function merge(git: Git): Promise<{ tree: string; conflicts: ConflictedFile[] }> {
  const chunks: Buffer[] = [];
  let failure: GitError | undefined;
  try {
    const command = ["merge-tree", "--write-tree", "-z", "--name-only", "--messages", SIDES.ours, SIDES.theirs];
    for await (const chunk of git.stream(command)) chunks.push(chunk);
  } catch (error) {
    // A conflict is an exit status of 1, with the output complete.
    if (!(error instanceof GitError)) throw error;
    failure = error;
  }
  // The tree, each conflicted path, an empty field, then each message as: a count, that many paths, a kind, the text.
  const [tree = "", ...fields] = Buffer.concat(chunks).toString("latin1").split("\0");
  if (!/^[0-9a-f]{40}$/.test(tree)) {
    if (!failure?.stderr.includes("usage:")) throw failure ?? new Error("git merge-tree printed no tree");
    throw new Failure("needs_context", "refresh needs git 2.38 or later where the server runs.");
  }
  const reasons = new Map(fields.splice(0, fields.indexOf("")).map((path) => [path, "both sides changed it"]));
  for (let at = 1; at + 1 < fields.length; at += Number(fields[at]) + 3) {
    const paths = fields.slice(at + 1, at + 1 + Number(fields[at]));
    const kind = /^CONFLICT ?\((?!contents?\))(.*)\)/.exec(fields[at + 1 + paths.length] ?? "")?.[1];
    // Some conflicts, such as a folder that was split, belong to no one file.
    const named = reasons.size === 0 ? paths : paths.filter((path) => reasons.has(path));
    if (kind) for (const path of named) reasons.set(path, `a ${kind} conflict`);
  }
  return { tree, conflicts: [...reasons].map(([path, reason]) => ({ path: fromRaw(path), reason })) };
}

async function changesBetween(git: Git, from: string, to: string): Promise<Merge["changes"]> {
  const records = await git.records(["diff-tree", "-r", "-z", "--raw", from, to]);
  using objects = new ObjectReader(git);
  const changes: Merge["changes"] = [];
  for (const { path, after } of parseDifferences(records)) {
    const content = after && after.mode !== GITLINK ? await objects.read(after.oid) : Buffer.alloc(0);
    changes.push({ path, mode: after?.mode ?? null, content });
  }
  return changes;
}
