import type { ObjectReader } from "../../git/objects.js";
import { Tree } from "../../git/tree.js";
import type { Policy } from "../../proto/policy.js";
import { EMPTY_TREE } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import type { Repositories } from "../repos/repositories.js";
import { rawPath, type Files } from "./files.js";
import type { Project } from "./installers/project.js";
import { commandLine } from "./projects.js";

const MAX_INPUTS = 20_000;

/** One repository's objects, open for reading and for adding trees. */
export interface Store {
  repositories: Repositories;
  repository: string;
  objects: ObjectReader;
}

/** Patterns for every input that is neither a manifest nor a lock file. */
export async function otherInputs(files: Files, setup: Policy["setup"], projects: Project[]): Promise<string[]> {
  const patterns = [...(setup?.inputs ?? []), ...projects.flatMap(({ others }) => others)];
  for (const command of [...(setup?.run ?? []), ...(setup?.update ?? [])]) {
    patterns.push(...(await files.namedIn(commandLine(command), command.cwd)).files);
  }
  return [...new Set(patterns)];
}

/** A tree of files picked from other trees. */
export class InputTree {
  private readonly tree: Tree;

  constructor(
    private readonly store: Store,
    start = EMPTY_TREE,
  ) {
    this.tree = new Tree(store.objects, start);
  }

  /** A file that `files` lacks is left out. */
  async copy(files: Files, paths: string[], rename = (path: string): string => path): Promise<void> {
    if (paths.length > MAX_INPUTS) {
      throw new Failure("needs_context", `Set-up would see more than ${MAX_INPUTS.toLocaleString("en-US")} files.`);
    }
    for (const path of paths) {
      const entry = await files.file(path);
      await (entry ? this.tree.graft(rawPath(rename(path)), entry) : this.remove(rename(path)));
    }
  }

  async write(texts: Map<string, string>): Promise<void> {
    for (const [path, text] of texts) await this.tree.set(rawPath(path), "100644", Buffer.from(text));
  }

  async remove(path: string): Promise<void> {
    if (await this.tree.get(rawPath(path))) await this.tree.remove(rawPath(path));
  }

  /** Returns the tree's id. */
  save(): Promise<string> {
    return this.store.repositories.addTree(this.store.repository, this.tree.write());
  }
}
