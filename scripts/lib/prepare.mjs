// npm's `prepare`: builds all that is published. It is the one script that npm runs both to pack and to install from git.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";

process.chdir(join(import.meta.dirname, "../.."));
const { env } = process;
// `npm pack` prints the tarball's name on stdout, and scripts read it there.
const node = (...args) => execFileSync(process.execPath, args, { stdio: ["ignore", 2, 2] });

/** npm passes `--global` on to its own install in its temporary clone, and so links to a folder that it then deletes. */
function isLinkedToTemporaryClone() {
  const links = ["lib/node_modules", "node_modules"].map((folder) =>
    join(env.npm_config_global_prefix ?? "", folder, "countersign"),
  );
  return env._PACOTE_NO_PREPARE_ && links.some((link) => existsSync(link) && realpathSync(link) === realpathSync("."));
}

if (isLinkedToTemporaryClone()) {
  console.error("This npm needs one more flag to install globally from git: npm install --global --install-links URL");
  process.exit(1);
}

const { devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
if (!Object.keys(devDependencies).every((name) => existsSync(join("node_modules", name)))) {
  // Whoever installs in a clone with --omit=dev wants the libraries, and no build.
  if (["ci", "install"].includes(env.npm_command) && env.npm_config_global !== "true") process.exit(0);
  const here = ["--global=false", "--location=project", "--prefix", process.cwd(), "--dry-run=false"];
  node(env.npm_execpath, "ci", ...here, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}

node("scripts/build.mjs", "--if-stale");
if (!existsSync("dist/types/client/index.d.ts")) (await import("./build-types.mjs")).buildTypes();
