import { SYMLINK } from "../proto/delta.js";
import { foldName, isGitDirectory, type RawPath } from "../proto/path.js";
import { EMPTY_TREE } from "../proto/snapshot.js";
import {
  formatTree,
  GITLINK,
  objectId,
  parseTree,
  TREE_MODE,
  type GitObject,
  type ObjectReader,
  type TreeEntry,
} from "./objects.js";

interface Node extends TreeEntry {
  /** Loaded on first use, so that cost follows the paths touched and not the size of the tree. */
  children?: Map<RawPath, Node>;
  /** How many children fold to each name. */
  folded?: Map<string, number>;
  edited?: boolean;
  content?: Buffer;
}

/** More than any system follows. */
const MAX_LINK_HOPS = 64;
/** Of all the links on the way. With no limit, each of a delta's 10,000 links could take 128,000 steps. */
const MAX_LINK_NAMES = 500;

/** A git tree that can be read and edited in memory. */
export class Tree {
  private readonly root: Node;

  constructor(
    private readonly objects: Pick<ObjectReader, "read" | "head">,
    oid: string,
  ) {
    this.root = { mode: TREE_MODE, oid };
  }

  /** It needs no repository, since all that it will hold is set here. */
  static empty(): Tree {
    const none = (oid: string): Promise<Buffer> => Promise.reject(new Error(`git object ${oid} is missing`));
    return new Tree({ read: none, head: none }, EMPTY_TREE);
  }

  /** Follows no link. */
  async get(path: RawPath): Promise<TreeEntry | undefined> {
    const names = path.split("/");
    return (await this.descend(names))[names.length];
  }

  /** Why a file cannot be added at `path`. */
  async obstacle(path: RawPath): Promise<string | undefined> {
    const names = path.split("/");
    const nodes = await this.descend(names);
    const [last = this.root, absent] = [nodes.at(-1), names[nodes.length - 1]];
    if (absent === undefined) return last.mode === TREE_MODE ? "is a folder" : undefined;
    if (last.mode === SYMLINK) return "passes through a symbolic link";
    if (last.mode !== TREE_MODE) return "lies inside a file or a submodule";
    return last.folded?.get(foldName(absent)) ? "differs from another path only by case or Unicode form" : undefined;
  }

  set(path: RawPath, mode: string, content: Buffer): Promise<void> {
    return this.put(path, { mode, content, oid: objectId({ type: "blob", content }) });
  }

  /** Places a file or a folder whose objects the repository already has. */
  graft(path: RawPath, { mode, oid }: TreeEntry): Promise<void> {
    return this.put(path, { mode, oid });
  }

  /** The entries of a folder; the root is "". Empty if there is no such folder. */
  async list(folder: RawPath): Promise<Map<RawPath, TreeEntry>> {
    const node = folder === "" ? this.root : await this.get(folder);
    return node?.mode === TREE_MODE ? this.children(node) : new Map<RawPath, TreeEntry>();
  }

  /** Every path that holds one of the blobs. Unlike the rest, this reads all of the tree's folders. */
  async find(oids: Set<string>, folder: RawPath = ""): Promise<Map<RawPath, TreeEntry>> {
    const found = new Map<RawPath, TreeEntry>();
    for (const [name, entry] of oids.size > 0 ? await this.list(folder) : []) {
      const path = folder ? `${folder}/${name}` : name;
      if (entry.mode === TREE_MODE) for (const inner of await this.find(oids, path)) found.set(...inner);
      else if (oids.has(entry.oid)) found.set(path, entry);
    }
    return found;
  }

  /** A regular file's content, or nothing. */
  async read(path: RawPath): Promise<Buffer | undefined> {
    const node: Node | undefined = await this.get(path);
    return node?.mode.startsWith("100") ? (node.content ?? this.objects.read(node.oid)) : undefined;
  }

  /** The regular file that `path` leads to, once links are followed. */
  async fileAt(path: RawPath): Promise<TreeEntry | undefined> {
    const target = await this.resolve(path);
    const entry = target ? await this.get(target) : undefined;
    return entry?.mode.startsWith("100") ? entry : undefined;
  }

  /** The submodule that `path` lies inside. */
  async submoduleAround(path: RawPath): Promise<RawPath | undefined> {
    const folders = path.split("/").slice(0, -1);
    const nodes = await this.descend(folders);
    return nodes.at(-1)?.mode === GITLINK ? folders.slice(0, nodes.length - 1).join("/") : undefined;
  }

  private async put(path: RawPath, entry: Node): Promise<void> {
    const names = path.split("/");
    let parent = this.root;
    for (const [index, name] of names.entries()) {
      const node: Node =
        index === names.length - 1
          ? entry
          : ((await this.children(parent)).get(name) ?? { mode: TREE_MODE, oid: EMPTY_TREE });
      await this.link(parent, name, node);
      parent = node;
    }
  }

  /** Folders that this leaves empty go too. */
  async remove(path: RawPath): Promise<void> {
    const names = path.split("/");
    const parents = (await this.descend(names)).slice(0, names.length);
    for (const parent of parents) parent.edited = true;
    for (const parent of parents.reverse()) {
      await this.link(parent, names.pop() ?? "", undefined);
      if (parent.children?.size) break;
    }
  }

  /** Where `path` leads once links are followed. Undefined if that is outside the tree, inside `.git` or too far. */
  async resolve(path: RawPath): Promise<RawPath | undefined> {
    const resolved: string[] = [];
    const nodes: (Node | undefined)[] = [this.root];
    const pending = path.split("/");
    for (let hops = 0, names = 0, name = pending.shift(); name !== undefined; name = pending.shift()) {
      if (hops > 0 && ++names > MAX_LINK_NAMES) return undefined;
      if (isGitDirectory(name) || (name === ".." && resolved.pop() === undefined)) return undefined;
      if (name === "" || name === "." || name === "..") continue;
      const node = await this.lookUpFolded(nodes[resolved.length], name);
      if (node?.mode !== SYMLINK) {
        nodes[resolved.push(name)] = node;
        continue;
      }
      // A loop leads nowhere, and so not outside.
      if (++hops > MAX_LINK_HOPS) return path;
      const target = (node.content ?? (await this.objects.head(node.oid, 4096))).toString("latin1");
      if (target.startsWith("/")) return undefined;
      pending.unshift(...target.split("/"));
    }
    return resolved.join("/");
  }

  /** The tree's new id, and every object that the edits made. */
  write(): { oid: string; objects: GitObject[] } {
    const objects = new Map<string, GitObject>();
    const visit = (node: Node): void => {
      if (node.content) objects.set(node.oid, { type: "blob", content: node.content });
      if (!node.edited || !node.children) return;
      node.children.forEach(visit);
      const tree = formatTree(node.children);
      node.oid = objectId(tree);
      objects.set(node.oid, tree);
    };
    visit(this.root);
    return { oid: this.root.oid, objects: [...objects.values()] };
  }

  /** The root, then the node for each name, for as far as they exist. */
  private async descend(names: string[]): Promise<Node[]> {
    const nodes = [this.root];
    let node: Node | undefined = this.root;
    for (const name of names) {
      node = node.mode === TREE_MODE ? (await this.children(node)).get(name) : undefined;
      if (!node) break;
      nodes.push(node);
    }
    return nodes;
  }

  /** As a file system that ignores case would find it, since the tree may be checked out on one. */
  private async lookUpFolded(folder: Node | undefined, name: string): Promise<Node | undefined> {
    if (folder?.mode !== TREE_MODE) return undefined;
    const children = await this.children(folder);
    const folded = foldName(name);
    const aliased = !children.has(name) && Boolean(folder.folded?.get(folded));
    return aliased ? [...children].find(([other]) => foldName(other) === folded)?.[1] : children.get(name);
  }

  private async children(node: Node): Promise<Map<RawPath, Node>> {
    if (node.children) return node.children;
    node.children = parseTree(node.oid === EMPTY_TREE ? Buffer.alloc(0) : await this.objects.read(node.oid));
    for (const name of node.children.keys()) tally(node, name, 1);
    return node.children;
  }

  private async link(parent: Node, name: string, child: Node | undefined): Promise<void> {
    const children = await this.children(parent);
    tally(parent, name, Number(child !== undefined) - Number(children.has(name)));
    if (child) children.set(name, child);
    else children.delete(name);
    parent.edited = true;
  }
}

function tally(node: Node, name: string, difference: number): void {
  const folded = foldName(name);
  (node.folded ??= new Map<string, number>()).set(folded, (node.folded.get(folded) ?? 0) + difference);
}
