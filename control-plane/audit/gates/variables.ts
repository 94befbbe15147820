import { resolve } from "../paths.js";
import type { Reach } from "./reach.js";

// A gate's environment can load files and widen search paths, as its arguments can.

const OPTIONS = /(_OPTIONS|OPTS|FLAGS|_ARGS)$/;
const NAMES_FILE = /(CONFIG(_FILE|_PATH)?|RC(FILE)?|_PROJECT|^BASH_ENV|^MAKEFILES)$/i;

/** Adds to `reach` what the variable leads to. If it holds options, returns them to be read as a command's are. */
export function followVariable(reach: Reach, folder: string, name: string, value: string): string | undefined {
  const paths = value
    .split(/[:,]/)
    .map((each) => each.replace(/^\$\{?PWD\}?/, "."))
    .filter((each) => !/^[/$]/.test(each))
    .map((each) => resolve(folder, each));
  if (name === "PATH") for (const path of paths) reach.programFolders.add(path);
  else if (name === "PYTHONPATH") for (const path of paths) reach.moduleFolders.add(path);
  else if (name === "PYTEST_PLUGINS") for (const module of value.split(",")) followPlugin(reach, folder, module);
  else if (NAMES_FILE.test(name)) for (const path of paths) reach.files.add(path);
  return OPTIONS.test(name) ? value : undefined;
}

/** pytest's plug-ins are named as modules. */
export function followPlugin(reach: Reach, folder: string, module: string): void {
  for (const root of [folder, ...reach.moduleFolders]) {
    const path = resolve(root, module.trim().replaceAll(".", "/"));
    reach.files.add(`${path}.py`).add(`${path}/__init__.py`);
  }
}
