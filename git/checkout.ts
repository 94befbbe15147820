import { resolve } from "node:path";
import { Failure } from "../proto/status.js";
import { Git, GitError } from "./git.js";

/** A user's working tree. */
export interface Checkout {
  root: string;
  /** The folder that the command was typed in, relative to the root. Empty, or ends in a slash. */
  prefix: string;
  /** Shared by all of a repository's linked worktrees. */
  commonDirectory: string;
  index: string;
  objects: string;
  /** The names of the clean and smudge filters that the user has set up. */
  filters: Set<string>;
  git: Git;
}

export async function findCheckout(cwd: string): Promise<Checkout> {
  const here = new Git(cwd);
  const queries = ["--show-toplevel", "--show-prefix", "--git-common-dir", "--show-object-format"];
  const [located, configured] = await Promise.all([
    here
      .text(["rev-parse", "--path-format=absolute", ...queries, "--git-path", "index", "--git-path", "objects"])
      .catch((error: unknown) => {
        throw error instanceof GitError ? notACheckout(cwd, error) : error;
      }),
    here.text(["config", "--list", "--name-only", "-z"]).catch(() => ""),
  ]);
  const [root = "", prefix = "", commonDirectory = "", format, index = "", objects = ""] = located.split("\n");
  if (root.startsWith("--")) throw new Failure("needs_context", "Countersign needs git 2.32 or later.");
  if (format !== "sha1") {
    throw new Failure("needs_context", `${root} uses ${String(format)} objects; only SHA-1 is supported.`);
  }

  // The user's ignore rules and line-ending settings say what the checkout holds. Their filter programs never run.
  const settings: Record<string, string> = {};
  for (const key of configured.split("\0").filter((name) => name.startsWith("filter."))) {
    settings[key] = key.endsWith(".required") ? "false" : "";
  }
  const filters = new Set(Object.keys(settings).map((key) => key.slice("filter.".length, key.lastIndexOf("."))));
  return { root: resolve(root), prefix, commonDirectory, index, objects, filters, git: new Git(root, {}, settings) };
}

function notACheckout(cwd: string, { stderr }: GitError): Failure {
  return new Failure(
    "needs_context",
    /not a git repository|must be run in a work tree/.test(stderr)
      ? `${cwd} is not a git repository with a working tree. Change into a checkout, or start one with: git init`
      : `git cannot open the repository at ${cwd}: ${stderr}`,
  );
}

export async function hasCommit({ git }: Checkout, commit: string): Promise<boolean> {
  return (await git.text(["cat-file", "--batch-check=%(objecttype)"], `${commit}\n`)) === "commit";
}
