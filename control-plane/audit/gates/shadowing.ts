import { anyOf } from "../markers.js";
import type { Files } from "../patch.js";
import { folderOf, languageOf, nameOf, resolve, stemOf } from "../paths.js";
import type { Reach } from "./reach.js";

// Files that a runner loads without being asked, or finds before the ones that were meant.

const PRELOADED = anyOf(
  /(^|\/)((site|user)customize(\.py|\/__init__\.py)|build\.rs)$|\.(pth|pyc|class)$|\.(dist|egg)-info\/entry_points\.txt$/,
  /(^|\/)(node_modules|__mocks__|site-packages|\.?venv\/bin)\//,
  /META-INF\/services\/org\.(junit|testng)|(^|\/)org\/(junit|opentest4j|assertj|hamcrest|testng|mockito)\//,
);
const PYTHON_TOOLS =
  /^(_?pytest|unittest|pluggy|doctest|coverage|mypy|ruff|flake8|json|re|os|math|decimal|datetime|random|difflib|argparse|runpy)$/;
const SCRIPT_EXTENSIONS = ["js", "mjs", "cjs", "ts", "tsx", "jsx"];

/** Why the file stands in for something else, if it does. `changed` holds every path of the patch. */
export async function shadowing(
  path: string,
  isNew: boolean,
  reach: Reach,
  files: Files,
  changed: Set<string>,
): Promise<string | undefined> {
  if (path.search(PRELOADED) !== -1) return "is loaded by the runner or the build without being asked for";
  if (!isNew) return undefined;
  const [folder, name, language] = [folderOf(path), nameOf(path), languageOf(path)];
  if (reach.targets.get(resolve(folder, "Makefile"))?.includes(name)) {
    return "has the name of a target that a gate builds, which make may then skip";
  }
  if (/^(GNUm|m)akefile$/.test(name) && reach.targets.has(resolve(folder, "Makefile"))) {
    return "is read by make in place of the Makefile";
  }
  if (reach.programFolders.has(folder) && !name.includes(".")) {
    return "is on a gate's PATH, and may be run in place of another program";
  }

  const rivals: string[] = [];
  const module = /^(__init__|__main__|index)$/.test(stemOf(path)) ? folder : path.slice(0, path.lastIndexOf("."));
  if (language === "python") {
    const onPath = /^(|src|tests?)$/.test(folderOf(module)) || reach.moduleFolders.has(folderOf(module));
    if (onPath && PYTHON_TOOLS.test(nameOf(module))) {
      return "takes the place of a module that the runner or the tests import";
    }
    if (reach.modules.has(module) && !(await files.list(module)).length) {
      return "takes the place of a module that a gate runs";
    }
    rivals.push(`${module}.py`);
    if (onPath) {
      for (const root of ["", "src", ...reach.moduleFolders]) {
        rivals.push(resolve(root, `${nameOf(module)}.py`), resolve(root, `${nameOf(module)}/__init__.py`));
      }
    }
  } else if (language === "javascript") rivals.push(...SCRIPT_EXTENSIONS.map((extension) => `${module}.${extension}`));
  else if (language === "java" && path.includes("src/test/")) rivals.push(path.replace("src/test/", "src/main/"));
  else if (name === "go.mod" && folder !== "" && (await files.list(folder)).length > 0) {
    return "takes its folder out of the module that the gates test";
  }

  if (/^(conftest|tests?)$/.test(nameOf(module))) return undefined;
  // A package's own files are no rivals of each other.
  for (const rival of rivals.filter(
    (each) => !changed.has(each) && !(module === folder && folderOf(each) === folder),
  )) {
    if (await files.read(rival, 1)) return `may be loaded in place of ${rival}`;
  }
  return undefined;
}
