import { posix } from "node:path";
import { join as quote } from "shlex";
import type { Gate } from "../../proto/gate.js";
import type { Policy } from "../../proto/policy.js";
import type { Files } from "./files.js";
import { cargo } from "./installers/cargo.js";
import { go } from "./installers/go.js";
import { node } from "./installers/node.js";
import { readAll, type Project } from "./installers/project.js";
import { python } from "./installers/python.js";

const INSTALLERS = [node, python, cargo, go];

/** Adding one of these changes what is detected. */
export const DETECTED_BY = [
  "{package-lock,npm-shrinkwrap}.json",
  "{yarn,uv,Cargo}.lock",
  "pnpm-lock.yaml",
  "*requirements*.txt",
  "go.{mod,work}",
];

/** What these hold is not what the repository's own code needs. */
const ASIDE =
  /^(\..*|docs?|examples?|samples?|tests?|fixtures?|testdata|bench(marks?)?|vendor|third_party|node_modules)$/i;
const MAX_SUBFOLDERS = 30;

type Setup = Policy["setup"];

export function commandLine({ argv }: { argv: string[] }): string {
  return argv.join(" ");
}

/** Looks at the root, and wherever a gate or a set-up command runs. Failing those, in the folders at the top. */
export async function detectProjects(files: Files, setup: Setup, gates: Gate[]): Promise<Project[]> {
  const folders = new Set(["."]);
  for (const command of [...(setup?.run ?? []), ...gates]) {
    const moves = setup?.run?.includes(command) ?? false;
    const line = commandLine(command);
    const words = moves
      ? line
      : [...line.matchAll(/(?:\bcd|--prefix|--dir|--cwd|-C)[ =](\S+)/g)].map(([, to]) => to).join(" ");
    for (let folder of [command.cwd, ...(await files.namedIn(words, command.cwd)).folders]) {
      for (; folder !== "."; folder = posix.dirname(folder)) folders.add(folder.replace(/\/$/, ""));
    }
  }
  const found = await findProjects(files, setup, [...folders].sort());
  if (setup?.run ?? found.some(({ install }) => install.length > 0)) return found;
  const top = (await files.children(".")).filter(({ path, isFolder }) => isFolder && !ASIDE.test(path));
  if (top.length === 0 || top.length > MAX_SUBFOLDERS) return found;
  return findProjects(files, setup, [...new Set([...folders, ...top.map(({ path }) => path)])].sort());
}

/** `folders` must have each folder before those inside it. */
export async function findProjects(files: Files, setup: Setup, folders: string[]): Promise<Project[]> {
  if (setup?.run?.length === 0) return [];
  const projects = setup?.update.length ? [await declaredProject(files, setup)] : [];
  const commands = (setup?.run ?? []).map(commandLine).join("\n");
  for (const folder of folders) {
    for (const installer of INSTALLERS) {
      const project = await installer(files, folder, commands);
      // A workspace's member is installed with the workspace.
      const [own = ""] = project?.manifests.keys() ?? [];
      if (project && !projects.some(({ manifests }) => manifests.has(own))) projects.push(project);
    }
  }
  return projects;
}

/** The installer that `setup.update` describes. Its author vouches that it treats the manifests as data. */
async function declaredProject(files: Files, setup: NonNullable<Setup>): Promise<Project> {
  return {
    installer: "setup.update",
    cwd: ".",
    found: setup.manifests.join(", "),
    toolchain: "sh",
    usedBy: /^/,
    tools: [],
    install: [],
    manifests: await readAll(files, await files.match(setup.manifests)),
    locks: setup.locks,
    others: [],
    candidates: setup.manifests,
    accept: (_, proposed) => proposed,
    update: () =>
      setup.update.map(({ argv, cwd }) => `${cwd === "." ? "" : `${quote(["cd", cwd])} && `}${quote(argv)}`),
  };
}
