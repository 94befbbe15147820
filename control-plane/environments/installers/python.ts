import { posix } from "node:path";
import { join as quote } from "shlex";
import { LOCAL_PREFIX } from "../../../proto/environment.js";
import type { Files } from "../files.js";
import { readAll, type Installer, type Project } from "./project.js";
import { acceptPyproject, acceptRequirements } from "./python-manifests.js";

const COMMON = {
  toolchain: "python3",
  // A wheel can bring a `.pth` file, or a program that takes another's place on PATH.
  installsLiveCode: true,
  usedBy: /\b(python[\d.]*|pytest|pip3?|uv|mypy|ruff|tox)\b/,
  env: { PIP_DISABLE_PIP_VERSION_CHECK: "1", UV_PYTHON_DOWNLOADS: "never", UV_LINK_MODE: "copy" },
};

/** The prefix is also Python's folder for a user's packages, so the image's own Python programs see them too. */
const VIRTUAL_ENVIRONMENT = `python3 -m venv --system-site-packages --without-pip ${LOCAL_PREFIX} && { python3 -m pip --version || python3 -m ensurepip; }`;

/** Installing the project itself would freeze its sources in the cache, so its folders go on Python's path instead. */
function importFrom(python: string, folders: string[]): string {
  const paths = folders.flatMap((folder) => [".", "src"].map((name) => posix.join("/workspace", folder, name)));
  const site = `$(${python} -c 'import site; print(site.getsitepackages()[0])')`;
  return `printf '%s\\n' ${quote(paths)} >>"${site}/workspace.pth"`;
}

export const python: Installer = async (files, cwd) => (await uv(files, cwd)) ?? pip(files, cwd);

async function uv(files: Files, cwd: string): Promise<Project | undefined> {
  const at = (name: string): string => posix.join(cwd, name);
  const lock = await files.text(at("uv.lock"));
  if (lock === undefined) return undefined;
  const members = [...lock.matchAll(/^source = \{ (?:editable|virtual|directory) = "(.*)" \}/gm)];
  const folders = [...new Set([cwd, ...members.map(([, folder = ""]) => at(folder))])];
  const sync = "uv sync --frozen --all-packages --no-install-workspace --no-install-local";
  return {
    ...COMMON,
    installer: "uv",
    cwd,
    found: at("uv.lock"),
    tools: [`command -v uv || { ${VIRTUAL_ENVIRONMENT} && python3 -m pip install uv; }`],
    install: [sync, importFrom(".venv/bin/python", folders)],
    manifests: await readAll(
      files,
      folders.map((folder) => posix.join(folder, "pyproject.toml")),
    ),
    locks: [at("uv.lock")],
    others: ["uv.toml", ".python-version"].map(at),
    watched: [],
    offline_env: { UV_OFFLINE: "1", UV_NO_SYNC: "1" },
    path: { before: [posix.join("/workspace", cwd, ".venv/bin")] },
    accept: acceptPyproject,
    // With no build, no package's code runs.
    update: () => ["uv lock --no-build", `${sync} --no-build`],
  };
}

async function pip(files: Files, cwd: string): Promise<Project | undefined> {
  const at = (name: string): string => posix.join(cwd, name);
  const names = ["requirements", "requirements{-,_}{dev,test,tests}", "{dev,test}{-,_}requirements"];
  const roots = (await files.children(cwd)).filter(({ path }) => /requirements.*\.txt$/.test(path)).length
    ? await files
        .match(names.map((name) => at(`${name}.txt*`)))
        .then((all) => all.filter((path) => path.endsWith(".txt")))
    : [];
  const [found] = roots;
  if (found === undefined) return undefined;
  const paths = new Set(roots);
  const others = new Set<string>();
  for (const path of paths) {
    const text = (await files.text(path)) ?? "";
    for (const [, included = ""] of text.matchAll(/^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)/gm)) {
      paths.add(posix.join(posix.dirname(path), included));
    }
    for (const [, local = ""] of text.matchAll(/^\s*(?:-e\s+)?(\.[^\s[]*)/gm)) {
      const build = (await files.file(at(local))) ? ["."] : ["pyproject.toml", "setup.*", "README*", "LICENSE*"];
      for (const name of build) others.add(posix.join(cwd, local, name));
    }
  }
  const install = `python3 -m pip install ${quote(roots.flatMap((path) => ["-r", posix.relative(cwd, path)]))}`;
  return {
    ...COMMON,
    installer: "pip",
    cwd,
    found,
    tools: [VIRTUAL_ENVIRONMENT],
    install: [install, importFrom("python3", [cwd])],
    manifests: await readAll(files, [...paths]),
    locks: [],
    others: [...others],
    watched: [],
    offline_env: { PIP_NO_INDEX: "1" },
    accept: acceptRequirements,
    update: () => [`${install} --only-binary :all:`],
  };
}
