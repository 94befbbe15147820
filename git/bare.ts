import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { FileSummary } from "../proto/delta.js";
import { sha256 } from "../proto/hash.js";
import { fromRaw, type RawPath } from "../proto/path.js";
import { ByteReader, type Bytes } from "../proto/streams.js";
import { Git } from "./git.js";
import { mergeTrees, type Merge } from "./merge.js";
import {
  formatPack,
  GITLINK,
  objectId,
  ObjectReader,
  PACK_HEADER_BYTES,
  packedObjects,
  parseDifferences,
  type GitObject,
} from "./objects.js";
import { Resident } from "./resident.js";
import { smallPack } from "./small-pack.js";

/** Git slows down with thousands of packs, so a small one is stored as loose objects. */
const LOOSE_OBJECT_LIMIT = 100;

/** A repository with objects and nothing else. It reads no settings or attributes, so its output is the same anywhere. */
export class BareRepository {
  private constructor(
    private readonly git: Git,
    private readonly folder: string,
  ) {}

  static open(folder: string): BareRepository {
    if (!existsSync(join(folder, "refs"))) {
      mkdirSync(join(folder, "objects"), { recursive: true });
      writeFileSync(join(folder, "HEAD"), "ref: refs/heads/main\n");
      mkdirSync(join(folder, "refs"));
    }
    const variables = {
      GIT_DIR: ".",
      GIT_CONFIG_GLOBAL: "/dev/null",
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_ATTR_NOSYSTEM: "1",
    };
    const settings = { "core.bare": "true", "core.attributesFile": "/dev/null", "core.quotePath": "false" };
    return new BareRepository(new Git(folder, variables, settings), folder);
  }

  /** Ends the processes that wait on a repository, since they keep its packs on disk once it is removed. */
  static close(folder: string): void {
    Resident.endIdle(`${folder} `);
  }

  async addPack(pack: Bytes): Promise<void> {
    const reader = new ByteReader(pack);
    const header = await reader.read(PACK_HEADER_BYTES);
    async function* whole(): AsyncGenerator<Buffer> {
      yield header;
      yield* reader.rest();
    }
    const small = packedObjects(header) < LOOSE_OBJECT_LIMIT;
    await this.git.bytes(small ? ["unpack-objects", "-q"] : ["index-pack", "--stdin"], whole());
  }

  /** Takes objects that were made in memory. Git hashes each itself, since only its SHA-1 detects a forged collision. */
  async addObjects(objects: GitObject[]): Promise<void> {
    // A pack takes a new process, but it also takes a tree that git finds odd, and says why anything else failed.
    const stored = objects.length < LOOSE_OBJECT_LIMIT && (await this.addEach(objects).catch(() => false));
    if (!stored) await this.addPack([await formatPack(objects)]);
  }

  /** Throws unless every object of the `trees` is here. The `complete` trees are taken on trust. */
  async checkComplete(trees: string[], complete: string[]): Promise<void> {
    const revisions = [...trees.map((tree) => `${tree}^{tree}`), ...complete.map((tree) => `^${tree}`)];
    await this.git.bytes(["rev-list", "--objects", "--quiet", "--stdin"], `${revisions.join("\n")}\n`);
  }

  objects(): ObjectReader {
    return new ObjectReader(this.git, this.store());
  }

  /** A small one that is not `kept` is sent sooner than it could be compressed. */
  async *pack(wanted: string[], held: string[], { kept = true } = {}): AsyncGenerator<Buffer> {
    const objects = this.objects();
    const small = await smallPack(objects, wanted, held, kept ? 1 : 0).finally(objects[Symbol.dispose].bind(objects));
    yield* small ? [small] : this.git.pack(wanted, held);
  }

  /** A pack of only what it takes to compare each pair of trees. */
  async *packDifferences(pairs: AsyncIterable<[from: string, to: string]>): AsyncGenerator<Buffer> {
    const oids = new Set<string>();
    for await (const [from, to] of pairs) {
      oids.add(from).add(to);
      const records = await this.git.records(["diff-tree", "-r", "-t", "-z", "--raw", from, to]);
      for (const entry of parseDifferences(records).flatMap(({ before, after }) => [before, after])) {
        if (entry && entry.mode !== GITLINK) oids.add(entry.oid);
      }
    }
    yield* this.git.stream(["pack-objects", "--stdout", "--quiet"], [...oids].map((oid) => `${oid}\n`).join(""));
  }

  patch(from: string, to: string, { binary = false, context = 3 }): AsyncGenerator<Buffer> {
    const format = [`--unified=${String(context)}`, "--find-renames", ...(binary ? ["--binary"] : [])];
    return this.git.stream(["diff-tree", "-r", "-p", ...format, from, to]);
  }

  /** Each path that differs, as it is in `to`. The mode is null where it is gone. */
  async differences(from: string, to: string): Promise<{ path: RawPath; mode: string | null; oid: string }[]> {
    const records = await this.git.records(["diff-tree", "-r", "-z", "--raw", from, to]);
    return parseDifferences(records).map(({ path, after }) => ({
      path,
      mode: after?.mode ?? null,
      oid: after?.oid ?? "",
    }));
  }

  /** The same for two patches that add and remove the same lines in the same files, wherever those lines now lie. */
  async patchId(from: string, to: string): Promise<string> {
    const patch = await this.git.bytes(["diff-tree", "-r", "-p", "--unified=0", "--full-index", from, to]);
    // A binary file has nothing but its `index` line to tell it by.
    return sha256(patch.toString("latin1").replace(/(?<=^|\n)(index .*\n(?!Binary)|@@ [^\n]*\n)/g, ""));
  }

  merge(trees: { base: string; ours: string; theirs: string }): Promise<Merge> {
    return mergeTrees(this.git, join(this.folder, "objects"), trees);
  }

  async lineCounts(from: string, to: string): Promise<Map<string, Pick<FileSummary, "added" | "removed">>> {
    const lines = (text?: string): number | null => (text === "-" ? null : Number(text));
    const counts = new Map<string, Pick<FileSummary, "added" | "removed">>();
    using diff = Resident.borrow(this.git, ["diff-tree", "--stdin", "-r", "-z", "--numstat"], this.store());
    // Git repeats the pair, and after its records it repeats the empty line.
    diff.ask(`${from} ${to}\n`);
    const pair = (await diff.output.until(0x0a, 200)).toString();
    if (pair !== `${from} ${to}`) throw new Error(`git could not compare ${from} with ${to}`);
    for (let first; (first = (await diff.output.read(1)).toString()) !== "\n";) {
      const [added, removed, ...path] = (first + (await diff.output.until(0, Infinity)).toString("latin1")).split("\t");
      counts.set(fromRaw(path.join("\t")), { added: lines(added), removed: lines(removed) });
    }
    diff.answered();
    return counts;
  }

  /** The tree's own attributes are not read, so `export-ignore` drops nothing. */
  archive(tree: string): AsyncGenerator<Buffer> {
    return this.git.with({}, { "tar.umask": "022" }).stream(["archive", "--worktree-attributes", tree]);
  }

  listing(tree: string): AsyncGenerator<Buffer> {
    return this.git.stream(["ls-tree", "-r", "-z", tree]);
  }

  private async addEach(objects: GitObject[]): Promise<boolean> {
    const name = `objects/tmp_obj_${randomUUID()}`;
    try {
      for (const object of objects) {
        writeFileSync(join(this.folder, name), object.content);
        const args = ["hash-object", "-w", "-t", object.type, "--no-filters", "--stdin-paths"];
        using writer = Resident.borrow(this.git, args, this.store());
        writer.ask(name);
        if ((await writer.output.until(0x0a, 200)).toString() !== objectId(object)) return false;
        writer.answered();
      }
      return true;
    } finally {
      rmSync(join(this.folder, name), { force: true });
    }
  }

  /** A folder that was removed and made again is another store: git may still be in the old one. */
  private store(): string {
    return `${this.folder} ${String(statSync(this.folder, { throwIfNoEntry: false })?.ino)}`;
  }
}
