import type { SentTree } from "../proto/memo.js";
import { fromRaw, type RawPath } from "../proto/path.js";
import { EMPTY_TREE } from "../proto/snapshot.js";
import { Failure } from "../proto/status.js";
import type { Checkout } from "./checkout.js";
import type { Git } from "./git.js";
import {
  hasSize,
  LFS_FILES,
  MAX_POINTER_BYTES,
  parsePointer,
  readHashing,
  resemblesPointer,
  storedAt,
  type Pointer,
} from "./lfs.js";
import { GITLINK, ObjectReader, parseListing, TREE_MODE, type TreeEntry } from "./objects.js";
import { missingObjects } from "./partial.js";
import type { Scratch } from "./scratch.js";
import type { HeldBack } from "./stage.js";
import { openSubmodule } from "./submodules.js";
import { Tree } from "./tree.js";
import { fillingPath, type Filling } from "./view.js";
import { isFile, locate } from "./worktree.js";

export const LFS_LIMIT_SETTING = "countersign.lfsLimitMb";
const DEFAULT_LFS_LIMIT_MB = 1024;

export interface Filled {
  /** Undefined if there is nothing to fill in. */
  fillings?: SentTree;
  lfsFiles: number;
  heldBack: HeldBack[];
}

/**
 * Builds the `filled` tree of git/view.ts from what is on this machine. The scratch folder gets each LFS file's
 * content, unless a `held` tree has it.
 */
export function fill(scratch: Scratch, tree: string, held: SentTree[]): Promise<Filled> {
  return new Filler(scratch, held).run(tree);
}

class Filler {
  private readonly trees: Buffer[] = [];
  private readonly blobs: SentTree["blobs"] = {};
  private readonly heldBack: HeldBack[] = [];
  private lfsFiles = 0;
  private bytesLeft: number;

  constructor(
    private readonly scratch: Scratch,
    private readonly held: SentTree[],
  ) {
    const limit = scratch.checkout.config.get(LFS_LIMIT_SETTING.toLowerCase()) ?? String(DEFAULT_LFS_LIMIT_MB);
    if (!/^\d+$/.test(limit)) {
      throw new Failure(
        "needs_context",
        `The git setting ${LFS_LIMIT_SETTING} is "${limit}", not a number of megabytes.\nNext: git config ${LFS_LIMIT_SETTING} ${String(DEFAULT_LFS_LIMIT_MB)}`,
      );
    }
    this.bytesLeft = Number(limit) * 2 ** 20;
  }

  async run(tree: string): Promise<Filled> {
    const { checkout, git } = this.scratch;
    const found = await this.fillingsOf(checkout, this.scratch.apart().git, tree, "");
    const report = { lfsFiles: this.lfsFiles, heldBack: this.heldBack };
    if (found.length === 0) return report;
    const oid = await this.graft(
      git,
      EMPTY_TREE,
      found.map(({ path, replaces, entry }) => [fillingPath(path, replaces), entry]),
    );
    const trees = [...new Set(this.trees.map((content) => content.toString("base64")))];
    return { ...report, fillings: { tree: oid, trees, blobs: this.blobs } };
  }

  private async fillingsOf(checkout: Checkout, git: Git, tree: string, prefix: RawPath): Promise<Filling[]> {
    await git.bytes(["read-tree", tree]);
    const [all, lfsFiles] = await Promise.all([
      git.records(["ls-files", "-z", "--stage"]),
      git.records(["ls-files", "-z", "--stage", LFS_FILES]),
    ]);
    const found =
      lfsFiles.length > 0 ? await this.lfsFillings(checkout, git, tree, parseListing(lfsFiles), prefix) : [];
    for (const [path, replaces] of parseListing(all.filter((record) => record.startsWith(GITLINK)))) {
      const oid = await this.submoduleView(await openSubmodule(checkout, path), replaces.oid, `${prefix}${path}/`);
      if (oid) found.push({ path, replaces: replaces.oid, entry: { mode: TREE_MODE, oid } });
      else this.holdBack(prefix + path, "submodule_absent");
    }
    return found;
  }

  private async submoduleView(
    checkout: Checkout | undefined,
    commit: string,
    prefix: RawPath,
  ): Promise<string | undefined> {
    if (!checkout) return undefined;
    this.scratch.borrow(checkout);
    const { git } = this.scratch.apart(checkout);
    const tree = await git.text(["rev-parse", "--verify", `${commit}^{tree}`]).catch(() => undefined);
    if (!tree || (await missingObjects(checkout, git, [tree])).length > 0) return undefined;
    const found = await this.fillingsOf(checkout, git, tree, prefix);
    return found.length > 0
      ? this.graft(
          git,
          tree,
          found.map(({ path, entry }) => [path, entry]),
        )
      : tree;
  }

  private async lfsFillings(
    checkout: Checkout,
    git: Git,
    tree: string,
    files: Map<RawPath, TreeEntry>,
    prefix: RawPath,
  ): Promise<Filling[]> {
    // A pointer that was never fetched was never checked out, so its content is not here either.
    const unfetched = new Set(await missingObjects(checkout, git, [tree]));
    const pointers: { path: RawPath; replaces: TreeEntry; pointer: Pointer }[] = [];
    using objects = new ObjectReader(git);
    for (const [path, replaces] of files) {
      if (!replaces.mode.startsWith("100")) continue;
      const text = unfetched.has(replaces.oid) ? undefined : await objects.head(replaces.oid, MAX_POINTER_BYTES);
      const pointer = text && parsePointer(text);
      if (pointer) pointers.push({ path, replaces, pointer });
      else if (!text || resemblesPointer(text)) this.holdBack(prefix + path, "lfs_absent");
    }

    const found: Filling[] = [];
    for (const { path, replaces, pointer } of pointers.sort((a, b) => a.pointer.size - b.pointer.size)) {
      const fits = pointer.size <= this.bytesLeft;
      const oid = fits ? await this.contentOf(checkout, path, pointer) : undefined;
      if (!oid) {
        this.holdBack(prefix + path, fits ? "lfs_absent" : "lfs_over_limit");
        continue;
      }
      this.blobs[pointer.sha256] = oid;
      this.bytesLeft -= pointer.size;
      this.lfsFiles++;
      found.push({ path, replaces: replaces.oid, entry: { mode: replaces.mode, oid } });
    }
    return found;
  }

  /** The id of the blob that holds what `pointer` points to. */
  private async contentOf(checkout: Checkout, path: RawPath, pointer: Pointer): Promise<string | undefined> {
    const known = [this.blobs, ...this.held.map(({ blobs }) => blobs)].find((blobs) => pointer.sha256 in blobs);
    if (known) return known[pointer.sha256];
    const onDisk = isFile(checkout.root, path) ? [locate(checkout.root, path)] : [];
    for (const location of [storedAt(checkout, pointer), ...onDisk]) {
      if (!hasSize(location, pointer.size)) continue;
      const { chunks, digest } = readHashing(location);
      const oid = await this.scratch.storeBlob(pointer.size, chunks);
      if (digest() === pointer.sha256) return oid;
    }
    return undefined;
  }

  private async graft(git: Git, onto: string, entries: [RawPath, TreeEntry][]): Promise<string> {
    using objects = new ObjectReader(git);
    const tree = new Tree(objects, onto);
    for (const [path, entry] of entries) await tree.graft(path, entry);
    const written = tree.write();
    for (const { content } of written.objects) this.trees.push(content);
    return written.oid;
  }

  private holdBack(path: RawPath, reason: HeldBack["reason"]): void {
    this.heldBack.push({ path: fromRaw(path), reason });
  }
}
