import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { withSlashes } from "../proto/platform.js";

/** A shell's words, near enough: quoted stretches hold together, and operators divide. */
const WORD = /(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;|&<>()`=!])+/g;

/** The files on this host that a delta could have written: those in any working tree of one repository. */
export class Reach {
  private readonly roots: string[];

  constructor(
    private readonly root: string,
    commonDirectory: string,
  ) {
    // The main working tree, or a submodule's superproject.
    const main = /^(.+?)\/\.git(\/|$)/.exec(commonDirectory)?.[1];
    const registry = join(commonDirectory, "worktrees");
    const linked = (existsSync(registry) ? readdirSync(registry) : [])
      .map((name) => join(registry, name, "gitdir"))
      .filter((file) => existsSync(file))
      .map((file) => dirname(resolve(dirname(file), readFileSync(file, "utf8").trim())));
    this.roots = [root, ...(main ? [main] : []), ...linked].map(real).map(withSlashes);
  }

  includes(path: string): boolean {
    return [resolve(path), real(path)]
      .map(withSlashes)
      .some((each) =>
        this.roots.some((root) => `${each}/`.startsWith(`${root}/`) && !`${each}/`.includes("/.git/", root.length)),
      );
  }

  /** Each variable that points into reach, such as a PATH with the project's `bin`, less the parts that do. */
  variablesWithout(): Record<string, string> {
    const variables: Record<string, string> = {};
    for (const [name, value = ""] of Object.entries(process.env)) {
      const parts = value.split(delimiter);
      const kept = parts.filter((part) => !this.isAmong(part.split(/[\s=]/).concat(part)));
      if (kept.length < parts.length && !name.startsWith("GIT_")) variables[name] = kept.join(delimiter);
    }
    return variables;
  }

  /** Whether a shell command names a file within reach: by any kind of path, through a link, or as a program. */
  isNamedBy(command: string): boolean {
    const expanded = command
      .replace(/(?<![^\s="'])~(?=\/)/g, "$$HOME")
      .replace(/\$\{?(\w+)\}?/g, (text, name: string) => process.env[name] ?? text);
    // The second split sees into `sh -c "..."`.
    const quoted = (expanded.match(WORD) ?? []).map((word) => word.replace(/\\(.)|["']/g, "$1"));
    const words = [...quoted, ...quoted.flatMap((word) => word.split(/[\s;|&<>()`=:]+/))].filter(Boolean);
    const folders = (process.env.PATH ?? "").split(delimiter);
    return words.some((word) => {
      if (/(^|\/)\.\.(\/|$)/.test(word)) return true;
      // From the first slash, for an option such as `-f/path`.
      if (this.isAmong([word, word.slice(word.indexOf("/"))])) return true;
      if (word.includes("/")) return !isAbsolute(word) && this.holds(resolve(this.root, word));
      return this.holds(folders.map((folder) => resolve(this.root, folder, word)).find((file) => existsSync(file)));
    });
  }

  private isAmong(words: string[]): boolean {
    return words.some((word) => isAbsolute(word) && this.includes(word));
  }

  private holds(path: string | undefined): boolean {
    return path !== undefined && existsSync(path) && this.includes(path);
  }
}

function real(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}
