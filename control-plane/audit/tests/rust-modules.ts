import { MAX_READ_BYTES } from "../limits.js";
import { readText, type Files } from "../patch.js";
import { folderOf, nameOf, resolve, stemOf } from "../paths.js";
import type { Report } from "../report.js";

// Cargo compiles a file only if it is a target's root or some `mod` line leads to it.

const ROOT = /(^|\/)(tests\/[^/]+|tests\/[^/]+\/main|src\/(lib|main)|src\/bin\/[^/]+)\.rs$/;
const MAX_SIBLINGS = 20;

/** The module tree on one side of a patch. */
export class RustModules {
  private readonly byFolder = new Map<string, Set<string>>();

  constructor(private readonly files: Files) {}

  async isOrphan(path: string): Promise<boolean> {
    if (ROOT.test(path)) return false;
    const module = nameOf(path) === "mod.rs" ? folderOf(path) : path;
    const folder = folderOf(module);
    const declared = this.byFolder.get(folder) ?? (await this.declaredIn(folder));
    this.byFolder.set(folder, declared);
    return !declared.has(stemOf(module));
  }

  private async declaredIn(folder: string): Promise<Set<string>> {
    const listed = nameOf(folder) === "tests" ? await this.files.list(folder) : [];
    const siblings = listed.filter((name) => name.endsWith(".rs")).slice(0, MAX_SIBLINGS);
    const parents = ["lib.rs", "main.rs", "mod.rs", ...siblings].map((name) => resolve(folder, name));
    const names = new Set<string>();
    for (const parent of [...parents, `${folder}.rs`]) {
      for (const name of modulesIn(await readText(this.files, parent)).keys()) names.add(name);
    }
    return names;
  }
}

/** Dropping a `mod` line silently drops the tests in that file. The code must have its comments blanked. */
export async function auditDroppedModules(
  path: string,
  before: string,
  after: string,
  files: Files,
  report: Report,
): Promise<void> {
  const kept = modulesIn(after);
  const ownsFolder = /^(lib|main|mod)\.rs$/.test(nameOf(path)) || nameOf(folderOf(path)) === "tests";
  const folder = ownsFolder ? folderOf(path) : path.slice(0, -".rs".length);
  for (const [name, line] of modulesIn(before)) {
    for (const file of kept.has(name) ? [] : [`${name}.rs`, `${name}/mod.rs`]) {
      const text = await readText(files, resolve(folder, file), MAX_READ_BYTES);
      if (text.includes("test]")) report.add("test_undiscovered", path, line, `no longer builds the tests in ${file}`);
    }
  }
}

/** The files that `mod` lines bring into a test build, with the line of each. */
function modulesIn(code: string): Map<string, number> {
  const modules = new Map<string, number>();
  let diverted = false;
  code.split("\n").forEach((line, index) => {
    const text = line.trim();
    diverted ||= /^#\[(cfg\((?!test\))|path\b)/.test(text);
    const name = /^(?:#\[cfg\(test\)\] ?)?(?:pub(?:\(\w+\))? )?mod (\w+);/.exec(text)?.[1];
    if (name && !diverted) modules.set(name, index + 1);
    if (text !== "" && !text.endsWith("]")) diverted = false;
  });
  return modules;
}
