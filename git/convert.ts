import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RawPath } from "../proto/path.js";
import type { Bytes } from "../proto/streams.js";
import type { Checkout } from "./checkout.js";
import { GitError, joinRecords, type Git } from "./git.js";
import { Reach } from "./reach.js";
import type { Scratch } from "./scratch.js";

// Turns a file's form on disk into its form in the repository, and back. This is the only place where a filter runs:
// away from the checkout, and only if its command names nothing that a delta could have written.

const NAMES = ["filter", "text", "crlf", "eol", "ident", "working-tree-encoding"] as const;

/** Those that are specified. A value is `set`, `unset`, or the attribute's text. */
export type Attributes = Partial<Record<(typeof NAMES)[number], string>>;

/** Paths with no attribute are left out. */
export async function readAttributes(
  git: Git,
  paths: RawPath[],
  ...flags: string[]
): Promise<Map<RawPath, Attributes>> {
  const found = new Map<RawPath, Attributes>();
  if (paths.length === 0) return found;
  // In a sparse checkout, git would pass over a .gitattributes that is outside the cone.
  const fields = await git
    .with({}, { "core.sparseCheckout": "false" })
    .records(["check-attr", ...flags, "-z", "--stdin", ...NAMES], joinRecords(paths));
  for (let at = 0; at < fields.length; at += 3) {
    const [path = "", name = "", value] = fields.slice(at, at + 3);
    if (value !== "unspecified") found.set(path, { ...found.get(path), [name]: value });
  }
  return found;
}

/** The filter, if the user has set it up. LFS does not count: its format is known, so its program is never needed. */
export function filterOf({ filters }: Checkout, { filter = "" }: Attributes = {}): string | undefined {
  const name = Buffer.from(filter, "latin1").toString();
  return name !== "lfs" && filters.has(name) ? name : undefined;
}

/** The settings that turn a filter on in one direction. Undefined if it may not run. */
export function filterSettings(
  { root, commonDirectory, config, trusted }: Checkout,
  filter: string,
  direction: "clean" | "smudge",
): Record<string, string> | undefined {
  // Git uses `process` for both directions once it is set, even to nothing.
  const key = [`filter.${filter}.process`, `filter.${filter}.${direction}`].find((each) => config.has(each));
  const command = config.get(key ?? "");
  if (!key || !command) return {};
  if (!trusted || new Reach(root, commonDirectory).isNamedBy(command)) return undefined;
  // Otherwise a filter that failed would pass a file through as it is.
  return { [key]: command, [`filter.${filter}.required`]: "true" };
}

const EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

/** Stores a file that is not empty as `git add` would, and returns its id. Undefined if its filter cannot run. */
export async function clean(
  scratch: Scratch,
  path: RawPath,
  attributes: Attributes,
  content: () => Bytes,
): Promise<string | undefined> {
  const filter = filterOf(scratch.checkout, attributes);
  const settings = filter ? filterSettings(scratch.checkout, filter, "clean") : {};
  if (!settings) return undefined;
  const words = Object.entries(attributes).map(([name, value]) =>
    value === "set" ? name : value === "unset" ? `-${name}` : `${name}=${value}`,
  );
  const file = scratch.newPath();
  writeFileSync(file, `* ${words.join(" ")}\n`, "latin1");
  const git = scratch.apart().git.with({}, { ...settings, "core.attributesFile": file });
  const name = Buffer.from(path, "latin1").toString();
  try {
    const oid = await git.text(["hash-object", "-w", "--stdin", `--path=${name}`], content());
    // A pipeline whose first program is missing still succeeds.
    return oid === EMPTY_BLOB ? undefined : oid;
  } catch (error) {
    if (error instanceof GitError) return undefined;
    throw error;
  }
}

/** What `git checkout` would write for files in the index of a git that stands apart. */
export async function smudge(
  { git, folder }: { git: Git; folder: string },
  paths: RawPath[],
  settings: Record<string, string>,
): Promise<Map<RawPath, Buffer>> {
  if (paths.length === 0) return new Map();
  // Under made-up names, so that no filter can find a worker's file by the name of a script.
  const records = await git
    .with({}, settings)
    .records(["checkout-index", "--temp", "-z", "--stdin"], joinRecords(paths));
  return new Map(
    records.map((record) => {
      const tab = record.indexOf("\t");
      return [record.slice(tab + 1), readFileSync(join(folder, record.slice(0, tab)))];
    }),
  );
}
