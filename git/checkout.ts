import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { withSlashes } from "../proto/platform.js";
import { Failure } from "../proto/status.js";
import { Git, GitError } from "./git.js";
import { Reach } from "./reach.js";

/** A user's working tree. */
export interface Checkout {
  root: string;
  /** The folder that the command was typed in, relative to the root. Empty, or ends in a slash. */
  prefix: string;
  gitDirectory: string;
  /** Shared by all of a repository's linked worktrees. */
  commonDirectory: string;
  index: string;
  objects: string;
  /** The user's git settings. A key's first and last parts are in lower case. */
  config: Map<string, string>;
  /** False if they include a file that a delta could have written. Then no program that they name may run. */
  trusted: boolean;
  /** Whether git may ask a remote for what a partial clone lacks, which can start programs too. */
  fetches: boolean;
  /** The names of the clean and smudge filters that the user has set up. */
  filters: Set<string>;
  /** Runs no filter. */
  git: Git;
}

export const NO_FETCH = { GIT_ALLOW_PROTOCOL: "none" };
const TRANSPORT_PROGRAM = /^(core\.(sshcommand|askpass|gitproxy)|credential\.(.+\.)?helper|remote\..+\.uploadpack)$/;

/** Undefined only where there is no repository. One that cannot be read may hold a policy, so that still fails. */
export async function findCheckoutIfAny(cwd: string): Promise<Checkout | undefined> {
  for (let folder = resolve(cwd); !existsSync(join(folder, ".git")); folder = dirname(folder)) {
    if (folder === dirname(folder)) return undefined;
  }
  return findCheckout(cwd);
}

export async function findCheckout(cwd: string): Promise<Checkout> {
  const here = new Git(cwd);
  const queries = ["--show-toplevel", "--show-prefix", "--git-dir", "--git-common-dir", "--show-object-format"];
  const [located, configured] = await Promise.all([
    here
      .text(["rev-parse", "--path-format=absolute", ...queries, "--git-path", "index", "--git-path", "objects"])
      .catch((error: unknown) => {
        throw error instanceof GitError ? notACheckout(cwd, error) : error;
      }),
    here.text(["config", "--list", "--show-origin", "-z"]).catch(() => ""),
  ]);
  const [top = "", prefix = "", gitDirectory = "", commonDirectory = "", format, index = "", objects = ""] =
    located.split("\n");
  if (top.startsWith("--")) throw new Failure("needs_context", "Countersign needs git 2.32 or later.");
  // Git takes any folder with HEAD, objects and refs for a repository, and a delta could have written those.
  if (`${withSlashes(realpathSync.native(cwd))}/`.startsWith(`${gitDirectory}/`)) {
    throw new Failure(
      "needs_context",
      `${gitDirectory} is a git directory, or its files pose as a git repository, so its settings were not used.\nNext: run this from the root of your checkout`,
    );
  }
  const root = resolve(top);
  if (format !== "sha1") {
    throw new Failure("needs_context", `${root} uses ${String(format)} objects; only SHA-1 is supported.`);
  }

  const settings = parseConfig(configured);
  const config = new Map(settings.map(({ key, value }) => [key, value]));
  const reach = new Reach(root, commonDirectory);
  const trusted = ![...new Set(settings.map(({ file }) => file))].some((file) => reach.includes(resolve(root, file)));
  const fetches = trusted && !settings.some(({ key, value }) => TRANSPORT_PROGRAM.test(key) && reach.isNamedBy(value));
  const variables = fetches ? transportVariables() : NO_FETCH;

  // The user's ignore rules and line-ending settings say what the checkout holds. Filters run only in git/convert.ts.
  const keys = [...config.keys()].filter((key) => key.startsWith("filter."));
  const disabled = Object.fromEntries(keys.map((key) => [key, key.endsWith(".required") ? "false" : ""]));
  const filters = new Set(keys.map((key) => key.slice("filter.".length, key.lastIndexOf("."))));
  const git = new Git(root, variables, disabled);
  return { root, prefix, gitDirectory, commonDirectory, index, objects, config, trusted, fetches, filters, git };
}

function parseConfig(listing: string): { file: string; key: string; value: string }[] {
  return [...listing.matchAll(/file:([^\0]*)\0([^\n\0]*)(?:\n([^\0]*))?\0/g)].map(
    ([, file = "", key = "", value = "true"]) => ({ file, key, value }),
  );
}

/** How the user's own git reaches a remote. */
function transportVariables(): Record<string, string> {
  const names = Object.keys(process.env).filter((name) => /^GIT_(SSH|SSL_|ASKPASS|PROXY_|ALLOW_PROTOCOL)/.test(name));
  return Object.fromEntries(names.map((name) => [name, process.env[name] ?? ""]));
}

export function isEnabled({ config }: Checkout, key: string, byDefault = false): boolean {
  const value = config.get(key);
  return value === undefined ? byDefault : /^(true|yes|on|1)$/i.test(value);
}

function notACheckout(cwd: string, { stderr }: GitError): Failure {
  return new Failure(
    "needs_context",
    /not a git repository|must be run in a work tree/.test(stderr)
      ? `${cwd} is not a git repository with a working tree. Change into a checkout, or start one with: git init`
      : `git cannot open the repository at ${cwd}: ${stderr}`,
  );
}

export async function hasCommit({ git }: Pick<Checkout, "git">, commit: string): Promise<boolean> {
  return (await git.text(["cat-file", "--batch-check=%(objecttype)"], `${commit}\n`)) === "commit";
}
