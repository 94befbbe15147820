import { posix } from "node:path";
import picomatch from "picomatch";
import { TREE_MODE, type ObjectReader, type TreeEntry } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import { encodingOf } from "../../proto/document-text.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { Failure } from "../../proto/status.js";
import { clip } from "../../proto/text.js";

const MAX_TEXT_BYTES = 8 * 2 ** 20;
/** Manifests name other manifests, and through links there may be no end to those. */
const MAX_TOTAL_BYTES = 128 * 2 ** 20;
/** The least that counts towards that total. */
const LEAST_BYTES = { lookUp: 256, read: 4096 };

export const rawPath = (path: string): string => Buffer.from(path === "." ? "" : path).toString("latin1");

/** Reads a tree by plain paths, following its links. The root is `.`. Calls must not overlap. */
export class Files {
  private readonly tree: Tree;
  private spent = 0;

  constructor(
    private readonly objects: ObjectReader,
    oid: string,
  ) {
    this.tree = new Tree(objects, oid);
  }

  async file(path: string): Promise<TreeEntry | undefined> {
    this.spend(LEAST_BYTES.lookUp, path);
    return this.tree.fileAt(rawPath(path));
  }

  async text(path: string, most = MAX_TEXT_BYTES): Promise<string | undefined> {
    const entry = await this.file(path);
    const bytes = entry && (await this.objects.head(entry.oid, most + 1));
    if (!bytes) return undefined;
    if (bytes.length > MAX_TEXT_BYTES) throw new Failure("needs_context", `${path} is over the limit of 8 MB.`);
    this.spend(Math.max(bytes.length, LEAST_BYTES.read), path);
    // Windows PowerShell writes `pip freeze` as UTF-16.
    return new TextDecoder(encodingOf(bytes)).decode(bytes);
  }

  async children(folder: string): Promise<{ path: string; isFolder: boolean }[]> {
    return [...(await this.tree.list(rawPath(folder)))].map(([name, { mode }]) => ({
      path: posix.join(folder, Buffer.from(name, "latin1").toString()),
      isFolder: mode === TREE_MODE,
    }));
  }

  /** The files that the patterns cover, as `allowed_paths` would. Only folders that can hold one are read. */
  async match(patterns: string[]): Promise<string[]> {
    const found = new Set<string>();
    for (const pattern of patterns) {
      if (await this.file(pattern)) {
        found.add(pattern);
        continue;
      }
      const matches = pathMatcher([pattern], { broad: false });
      const { base, glob } = picomatch.scan(pattern);
      const walk = async (folder: string, levels: number): Promise<void> => {
        for (const { path, isFolder } of await this.children(folder)) {
          if (!isFolder && matches(path)) found.add(path);
          if (isFolder && (levels > 1 || matches(`${path}/any`)) && !path.endsWith("node_modules")) {
            await walk(path, levels - 1);
          }
        }
      };
      await walk(base.replace(/\/$/, "") || ".", glob.includes("**") ? Infinity : glob.split("/").length);
    }
    return [...found];
  }

  /** The words of a command that are files, and those that are folders, as seen from `cwd`. */
  async namedIn(command: string, cwd: string): Promise<{ files: string[]; folders: string[] }> {
    const [files, folders] = [new Set<string>(), new Set<string>()];
    const words = command.split(/[\s;&|<>()="'`]+/).filter((word) => word && !word.startsWith("/"));
    for (const word of words.includes("make") ? [...words, "Makefile"] : words) {
      // `cd web && sh install.sh` names a file in a folder that an earlier word named.
      for (const path of [cwd, ...folders].map((from) => posix.join(from, word).replace(/\/$/, ""))) {
        if (await this.file(path)) files.add(path);
        else if (await this.file(`${path}.js`)) files.add(`${path}.js`);
        else if (path !== cwd && (await this.tree.list(rawPath(path))).size > 0) folders.add(path);
      }
    }
    return { files: [...files], folders: [...folders] };
  }

  private spend(bytes: number, path: string): void {
    this.spent += bytes;
    if (this.spent <= MAX_TOTAL_BYTES) return;
    throw new Failure(
      "needs_context",
      `The manifests lead to more files than set-up reads, which is 128 MB in all. The last was ${clip(path, 200)}.`,
    );
  }
}
