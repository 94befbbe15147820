import { posix } from "node:path";
import { parse } from "yaml";
import * as z from "zod";
import type { Files } from "../files.js";
import { dependenciesOf, readPackage, withDependencies, withInstallScripts } from "./package-json.js";
import type { Installer } from "./project.js";

const LOCKS = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "npm-shrinkwrap.json": "npm",
  "package-lock.json": "npm",
};

const SETTINGS = [".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "pnpm-workspace.yaml", "patches"];
const YARN_FOLDERS = ["releases", "plugins", "patches", "cache"].map((name) => `.yarn/${name}`);

/** The last major version that reads each format of pnpm's lock file and runs on Node 20. */
const PNPM_BY_LOCK: Record<string, string> = { "5": "7", "6": "8", "9": "10" };

interface Manager {
  /** The package that provides it, unless Node does. */
  package?: string;
  install: string;
  update: string;
}

/** npm, pnpm and yarn. */
export const node: Installer = async (files, cwd, commands) => {
  const at = (name: string): string => posix.join(cwd, name);
  const text = await files.text(at("package.json"));
  if (text === undefined) return undefined;
  const root = readPackage(text);
  const [, pinned, version] = /^(\w+)@(\d[\w.-]*)/.exec(root.packageManager ?? "") ?? [];
  const present: [string, string][] = [];
  for (const entry of Object.entries(LOCKS)) if (await files.file(at(entry[0]))) present.push(entry);
  const [lock, installer = "npm"] = present.find(([, name]) => name === pinned) ?? present[0] ?? [];
  const head = lock && installer !== "npm" ? await files.text(at(lock), 1000) : "";
  const manager = managerOf(installer, installer === pinned ? version : undefined, head ?? "");

  const { manifests, others } = await findPackages(files, cwd, commands, installer);
  const hasDependencies = anyDependencies(manifests);
  // A first dependency brings a lock file with it. A project that does without one goes on without.
  const locks = lock ? [at(lock)] : hasDependencies ? [] : [at("package-lock.json")];
  const fetch = `npm install --global ${String(manager.package)}`;
  const imageWillDo = installer !== pinned && !manager.package?.startsWith("@yarnpkg");
  return {
    installer,
    cwd,
    found: at(lock ?? "package.json"),
    toolchain: "node",
    usedBy: /\b(npm|npx|pnpm|yarn|node)\b/,
    tools: manager.package ? [imageWillDo ? `command -v ${installer} || ${fetch}` : fetch] : [],
    install: lock ? [manager.install] : [],
    unlocked:
      !lock && hasDependencies
        ? `${at("package.json")} has no lock file, so nothing is installed. Commit one, or \`setup: npm install\` in .countersign.yaml.`
        : undefined,
    manifests,
    locks,
    others: [...[...SETTINGS, ...YARN_FOLDERS].map(at), ...others],
    candidates: [at("**/package.json")],
    env: { YARN_ENABLE_TELEMETRY: "0" },
    offline_env: { npm_config_offline: "true" },
    path: { after: [posix.join("/workspace", cwd, "node_modules/.bin")] },
    accept: withDependencies,
    update: (_, proposed) =>
      lock || anyDependencies(proposed) ? [`${manager.update}${locks.length === 0 ? " --no-package-lock" : ""}`] : [],
  };
};

function anyDependencies(manifests: Map<string, string>): boolean {
  return [...manifests.values()].some((text) => dependenciesOf(readPackage(text)).length > 0);
}

/** A file that pnpm cannot read either is left for pnpm to refuse. */
function pnpmPackages(workspace = ""): string[] | undefined {
  try {
    return z.object({ packages: z.array(z.string()) }).parse(parse(workspace, { logLevel: "error" })).packages;
  } catch {
    return undefined;
  }
}

function managerOf(installer: string, version: string | undefined, lockHead: string): Manager {
  if (installer === "npm") return { install: "npm ci", update: "npm install --ignore-scripts" };
  if (installer === "pnpm") {
    const major = PNPM_BY_LOCK[/^lockfileVersion: ['"]?(\d+)/m.exec(lockHead)?.[1] ?? ""] ?? "latest";
    return {
      package: `pnpm@${version ?? major}`,
      install: "pnpm install --frozen-lockfile",
      update: "pnpm install --no-frozen-lockfile --ignore-scripts",
    };
  }
  return lockHead.includes("__metadata:")
    ? {
        package: `@yarnpkg/cli-dist@${version ?? "4"}`,
        install: "yarn install --immutable",
        update: "yarn install --no-immutable --mode=skip-build",
      }
    : {
        package: `yarn@${version ?? "1"}`,
        install: "yarn install --frozen-lockfile --non-interactive",
        update: "yarn install --ignore-scripts --non-interactive",
      };
}

/** The root's manifest, its workspaces' and its local dependencies', and the files that installing them needs. */
async function findPackages(
  files: Files,
  cwd: string,
  commands: string,
  installer: string,
): Promise<{ manifests: Map<string, string>; others: string[] }> {
  const root = posix.join(cwd, "package.json");
  const { workspaces = [] } = readPackage(await files.text(root));
  const pnpm = pnpmPackages(await files.text(posix.join(cwd, "pnpm-workspace.yaml")));
  const globs = pnpm ?? (Array.isArray(workspaces) ? workspaces : workspaces.packages);
  const members = globs.filter((glob) => !glob.startsWith("!")).map((glob) => posix.join(cwd, glob, "package.json"));
  const paths = new Set([root, ...(await files.match(members))]);
  const manifests = new Map<string, string>();
  const others: string[] = [];
  for (const path of paths) {
    const whole = await files.text(path);
    if (whole === undefined) continue;
    const text = withInstallScripts(whole, commands);
    manifests.set(path, text);
    const [folder, manifest] = [posix.dirname(path), readPackage(text)];
    const named = await files.namedIn(Object.values(manifest.scripts ?? {}).join(" "), folder);
    // As in `npm ci --prefix web`.
    const nested = named.folders.flatMap((each) =>
      ["package.json", ".npmrc", ...Object.keys(LOCKS)].map((name) => posix.join(each, name)),
    );
    others.push(...named.files, ...nested);
    // An installer links a package's programs only if it finds them.
    const programs = typeof manifest.bin === "string" ? [manifest.bin] : Object.values(manifest.bin ?? {});
    if (path !== root) others.push(...programs.map((program) => posix.join(folder, program)));
    for (const specifier of dependenciesOf(manifest)) {
      const [, protocol, target] = /^(file|link|portal):(.+)/.exec(specifier) ?? [];
      if (target === undefined) continue;
      const local = posix.join(folder, target);
      paths.add(posix.join(local, "package.json"));
      // npm links a folder, where pnpm and yarn copy it.
      if ((await files.file(local)) ?? (protocol === "file" && installer !== "npm")) others.push(local);
    }
  }
  return { manifests, others };
}
