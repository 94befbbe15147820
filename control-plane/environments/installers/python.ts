import { posix } from "node:path";
import { join as quote } from "shlex";
import { LOCAL_PREFIX } from "../../../proto/environment.js";
import type { Files } from "../files.js";
import { linesOf, readAll, type Installer, type Project } from "./project.js";
import { acceptPyproject, acceptRequirements, requiredNames } from "./python-manifests.js";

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

export const python: Installer = async (files, cwd, commands) => (await uv(files, cwd)) ?? pip(files, cwd, commands);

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
    candidates: [],
    offline_env: { UV_OFFLINE: "1", UV_NO_SYNC: "1" },
    path: { before: [posix.join("/workspace", cwd, ".venv/bin")] },
    accept: acceptPyproject,
    update: () => ["uv lock --no-build", `${sync} --no-build`],
  };
}

const REQUIREMENTS_FILE = /^(requirements([-_](dev|tests?))?|(dev|test)[-_]requirements)\.txt$/;
const BUILD_FILES = ["pyproject.toml", "setup.*", "README*", "LICENSE*"];
/** Build backends look for the package. An editable install goes on to use the workspace's own files. */
const PACKAGE_FILES = ["*/__init__.py", "src/*/__init__.py"];

async function pip(files: Files, cwd: string, commands: string): Promise<Project | undefined> {
  const at = (name: string): string => posix.join(cwd, name);
  const calls = commands.match(/\bpip3? install [^\n;&|]*/g)?.join("\n") ?? "";
  const named = await files.match(
    [...calls.matchAll(/\s(?:-r|--requirement)[ =]?(\S+)/g)].map(([, path = ""]) => at(path)),
  );
  const isUsual = (path: string): boolean =>
    posix.dirname(path) === cwd && REQUIREMENTS_FILE.test(posix.basename(path));
  const usual = (await files.children(cwd)).map(({ path }) => path).filter(isUsual);
  const paths = new Set(named.length > 0 ? named : usual.sort((a, b) => a.length - b.length));
  const roots = [...paths];
  const locals = [...calls.matchAll(/\s(-e\s*|--editable[ =])?['"]?(\.[^\s['"]*)/g)];
  for (const path of paths) {
    for (const line of linesOf((await files.text(path)) ?? "")) {
      const included = /^(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)/.exec(line)?.[1];
      const local = /^(-e\s*|--editable[ =])?(\.[^\s[]*)/.exec(line);
      if (included) paths.add(posix.join(posix.dirname(path), included));
      if (local) locals.push(local);
    }
  }
  const others = new Set<string>();
  for (const [, editable, local = ""] of locals) {
    const names = (await files.file(at(local))) ? ["."] : [...BUILD_FILES, ...(editable ? PACKAGE_FILES : [])];
    for (const path of await files.match(names.map((name) => posix.join(cwd, local, name)))) others.add(path);
  }
  const [found] = [...roots, ...others];
  if (found === undefined) return undefined;

  const install = (from: string[]): string[] =>
    from.length > 0
      ? [`python3 -m pip install ${quote(from.flatMap((path) => ["-r", posix.relative(cwd, path)]))}`]
      : [];
  return {
    ...COMMON,
    installer: "pip",
    cwd,
    found,
    tools: [VIRTUAL_ENVIRONMENT, importFrom("python3", [cwd])],
    install: install(roots),
    manifests: await readAll(files, [...paths]),
    locks: [],
    others: [...others],
    candidates: [],
    offline_env: { PIP_NO_INDEX: "1" },
    accept: acceptRequirements,
    update(reviewed, proposed) {
      // pip only ever adds. Whatever another package still needs comes back with the install.
      const required = requiredNames(proposed);
      const dropped = [...requiredNames(reviewed)].filter((name) => !required.has(name));
      const from = [...proposed.keys()].filter((path) => (named.length > 0 ? named.includes(path) : isUsual(path)));
      return [
        ...(dropped.length > 0 ? [quote(["python3", "-m", "pip", "uninstall", "--yes", ...dropped])] : []),
        ...install(from).map((line) => `${line} --only-binary :all:`),
      ];
    },
  };
}
