import { Failure } from "../proto/status.js";
import type { Checkout } from "./checkout.js";
import { GitError, type Git } from "./git.js";
import type { Scratch } from "./scratch.js";

/** The remote that holds what a partial clone lacks. */
function promisorOf({ config }: Checkout): string | undefined {
  const key = [...config].find(([name, value]) => /^remote\..+\.promisor$/.test(name) && value === "true")?.[0];
  return key?.slice("remote.".length, -".promisor".length) ?? config.get("extensions.partialclone");
}

/** The objects in the `wanted` trees, and not in the `held` ones, that a partial clone has not fetched. */
export async function missingObjects(
  checkout: Checkout,
  git: Git,
  wanted: string[],
  held: string[] = [],
): Promise<string[]> {
  if (promisorOf(checkout) === undefined) return [];
  const revisions = [...wanted, ...held.map((tree) => `^${tree}`)];
  const listed = await git.text(["rev-list", "--objects", "--quiet", "--missing=print", ...revisions, "--"]);
  return listed.match(/(?<=^\?)\w+/gm) ?? [];
}

/** Fetches them into the scratch folder in one request, where git by itself would make one for each. */
export async function fetchMissing(scratch: Scratch, wanted: string[], held: string[]): Promise<void> {
  const { checkout } = scratch;
  const remote = promisorOf(checkout);
  if (remote === undefined) return;
  const git = scratch.apart().git.with({}, { "fetch.negotiationAlgorithm": "noop" });
  const flags = ["--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin"];
  try {
    // Git fetches a missing root as soon as it is asked about it.
    await git.bytes(["cat-file", "--batch-check"], `${[...wanted, ...held].join("\n")}\n`);
    // A missing folder hides the files in it until it has been fetched.
    for (let last = ""; ;) {
      const missing = (await missingObjects(checkout, git, wanted, held)).join("\n");
      if (missing === "" || missing === last) return;
      await git.bytes(["fetch", "--quiet", ...flags, "--", remote], `${missing}\n`);
      last = missing;
    }
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    const cause = checkout.fetches
      ? error.stderr
      : "git's settings name a file in the checkout, which a task could have changed, so it was not asked.";
    throw new Failure(
      "needs_context",
      `This partial clone lacks files of the snapshot, and they could not be fetched from ${remote}: ${cause}\n` +
        `Next: check that git fetch ${remote} works, or fetch the files yourself with git archive HEAD >/dev/null`,
    );
  }
}
