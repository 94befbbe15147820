import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { SYMLINK, type Change, type FileVersion } from "../proto/delta.js";
import { sha256 } from "../proto/hash.js";
import { fromRaw, toRaw, type RawPath } from "../proto/path.js";
import { isEnabled } from "./checkout.js";
import { clean, filterOf, filterSettings, readAttributes, smudge, type Attributes } from "./convert.js";
import { GitError, joinRecords, type Git } from "./git.js";
import { hasSize, parsePointer, pointerId, storedAt } from "./lfs.js";
import type { Scratch } from "./scratch.js";
import { isAttributesFile } from "./stage.js";
import { readFile, type DiskFile } from "./worktree.js";

/** The approved bytes cannot be turned into what the checkout should hold. */
export class NoDiskForm extends Error {
  constructor(
    message: string,
    readonly why: "filter" | "sparse" = "filter",
  ) {
    super(message);
  }
}

interface Incoming {
  path: RawPath;
  change: Change;
  after: FileVersion;
  content: Buffer;
}

/** Git may keep a file on disk in another form than in the repository. This knows both, for one delta's files. */
export class DiskForms {
  private readonly unreadable = new Set<RawPath>();
  private skipList?: Promise<Set<RawPath>>;

  private constructor(
    private readonly scratch: Scratch,
    private readonly changes: Change[],
    private readonly attributes: Map<RawPath, Attributes>,
  ) {}

  /** The scratch index must hold the checkout as it stands. */
  static async of(scratch: Scratch, changes: Change[]): Promise<DiskForms> {
    const paths = changes.map(({ path }) => toRaw(path));
    return new DiskForms(scratch, changes, await readAttributes(scratch.git, paths));
  }

  get root(): string {
    return this.scratch.checkout.root;
  }

  /** Whether `file` is `version`, in any form that git would take for it. */
  async holds(path: RawPath, file: DiskFile, version: FileVersion): Promise<boolean> {
    if (plainFormOf(file, version)) return true;
    if (file.link || version.mode === SYMLINK) return false;
    const attributes = this.attributes.get(path);
    if (attributes?.filter === "lfs") return pointerId(file.content) === version.oid;
    if (!attributes || !this.changesMoreThanLineEnds(attributes)) return false;
    const oid = await clean(this.scratch, path, attributes, () => [file.content]);
    if (oid === undefined && file.content.length > 0) this.unreadable.add(path);
    return oid === version.oid;
  }

  /** Whether `holds` could not read the file at `path`, for want of its filter. */
  needsFilter(path: RawPath): boolean {
    return this.unreadable.has(path);
  }

  /** The files that the index holds and tells git not to look for on disk. */
  skipped(): Promise<Set<RawPath>> {
    return (this.skipList ??= this.scratch.git
      .records(["ls-files", "-z", "-t"])
      .then((listing) => new Set(listing.filter((line) => line.startsWith("S")).map((line) => line.slice(2)))));
  }

  /** The files that a sparse checkout leaves out, provided that git will notice one that is put there. */
  async leftOut(): Promise<Set<RawPath>> {
    const { checkout, git } = this.scratch;
    const notices =
      isEnabled(checkout, "core.sparsecheckout") &&
      !isEnabled(checkout, "sparse.expectfilesoutsideofpatterns") &&
      !/^git version 2\.3[0-5]\./.test(await git.text(["version"]));
    return notices ? this.skipped() : new Set();
  }

  /** What to write for each file that the delta adds or changes, by the attributes that will hold once it is applied. */
  async toWrite(contentOf: (file: FileVersion) => Buffer): Promise<Map<RawPath, Buffer>> {
    const { checkout } = this.scratch;
    const incoming = this.changes.flatMap((change): Incoming[] =>
      change.after ? [{ path: toRaw(change.path), change, after: change.after, content: contentOf(change.after) }] : [],
    );
    const forms = new Map(incoming.map(({ path, content }) => [path, content]));
    const converts =
      this.attributes.size > 0 ||
      isEnabled(checkout, "core.autocrlf") ||
      this.changes.some(({ path }) => isAttributesFile(toRaw(path)));
    const result = converts ? await this.resultIndex(incoming) : undefined;
    const attributes = result ? await readAttributes(result.git, [...forms.keys()]) : this.attributes;

    await this.requireAttributesInCone([...attributes.keys()].filter((path) => forms.has(path)));

    const checkedOut: Incoming[] = [];
    const settings: Record<string, string> = {};
    for (const file of incoming.filter(({ after }) => after.mode !== SYMLINK)) {
      const { path, change, content } = file;
      const own = attributes.get(path) ?? {};
      const existing = readFile(this.root, path);
      const kept = existing && change.before && !existing.link ? plainFormOf(existing, change.before) : undefined;
      const filter = filterOf(checkout, own);
      const enabling = filter ? filterSettings(checkout, filter, "smudge") : {};
      if (own.filter === "lfs") forms.set(path, this.lfsContent(file, kept !== undefined) ?? content);
      else if (kept && (!enabling || !this.changesMoreThanLineEnds(own))) {
        if (kept === "crlf") forms.set(path, toCrlf(content));
      } else if (!enabling) {
        throw new NoDiskForm(
          `${change.path} needs the git filter ${String(filter)}, which was not run: a task could have changed its program.`,
        );
      } else {
        Object.assign(settings, enabling);
        checkedOut.push(file);
      }
    }
    if (!result) return forms;

    const paths = checkedOut.map(({ path }) => path);
    const smudged = await smudge(result, paths, settings).catch((error: unknown) => {
      throw error instanceof GitError ? new NoDiskForm(`a git filter failed: ${error.stderr}`) : error;
    });
    for (const { path, content } of checkedOut) {
      const [form = content, own = {}] = [smudged.get(path), attributes.get(path)];
      if (form.length === 0 && content.length > 0) {
        // A filter that works the other way has been given something that is not in its stored form, as git-crypt is
        // by a short new file. That is written as it is.
        if (await clean(this.scratch, path, own, () => [content])) continue;
        throw new NoDiskForm(`the git filter left ${fromRaw(path)} empty.`);
      }
      if (this.changesMoreThanLineEnds(own)) forms.set(path, form);
      else if (!form.equals(content)) forms.set(path, toCrlf(content));
    }
    return forms;
  }

  /** The user's git would add such a file unconverted, since it reads no .gitattributes outside the cone. */
  private async requireAttributesInCone(paths: RawPath[]): Promise<void> {
    if (!isEnabled(this.scratch.checkout, "core.sparsecheckout")) return;
    for (const file of [...(await this.skipped())].filter(isAttributesFile)) {
      const path = paths.find((each) => each.startsWith(file.slice(0, file.lastIndexOf("/") + 1)));
      if (path === undefined) continue;
      throw new NoDiskForm(`${fromRaw(path)} needs ${fromRaw(file)}, which this sparse checkout leaves out.`, "sparse");
    }
  }

  private changesMoreThanLineEnds(attributes: Attributes): boolean {
    const { ident, "working-tree-encoding": encoding = "unset" } = attributes;
    return ident === "set" || encoding !== "unset" || filterOf(this.scratch.checkout, attributes) !== undefined;
  }

  private async resultIndex(incoming: Incoming[]): Promise<{ git: Git; folder: string }> {
    const { git, folder } = this.scratch.apart();
    const index = this.scratch.newPath();
    if (existsSync(this.scratch.index)) copyFileSync(this.scratch.index, index);
    const distinct = new Map(incoming.map(({ after, content }) => [after.oid, content]));
    await this.scratch.store([...distinct.values()].map((content) => ({ type: "blob", content })));
    const entries = this.changes.map(
      ({ path, after }) => `${after ? `${after.mode} ${after.oid}` : `0 ${"0".repeat(40)}`}\t${toRaw(path)}`,
    );
    const result = git.with({ GIT_INDEX_FILE: index }, { "core.protectNTFS": "false" });
    await result.bytes(["update-index", "-z", "--index-info"], joinRecords(entries));
    return { git: result, folder };
  }

  /** A pointer in a delta is that of a file which it moves, copies or makes executable. */
  private lfsContent({ after, content }: Incoming, pointerOnDisk: boolean): Buffer | undefined {
    const pointer = parsePointer(content);
    if (!pointer || pointerOnDisk) return undefined;
    const source = this.changes.find(({ before }) => before?.oid === after.oid);
    const moved = source && readFile(this.root, toRaw(source.path));
    if (moved) return moved.content;
    const stored = storedAt(this.scratch.checkout, pointer);
    if (!this.scratch.checkout.filters.has("lfs") || !hasSize(stored, pointer.size)) return undefined;
    const real = readFileSync(stored);
    return sha256(real) === pointer.sha256 ? real : undefined;
  }
}

/** `crlf` when git, under `autocrlf` or `eol`, keeps the file with CRLF on disk and LF in the repository. */
function plainFormOf(file: DiskFile, version: FileVersion): "exact" | "crlf" | undefined {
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
