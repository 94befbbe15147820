import picomatch from "picomatch";
import type { Tree } from "../../git/tree.js";
import type { RawPath } from "../../proto/path.js";

// Reads `filter=lfs` from a tree's .gitattributes files, which git can do only for a checkout or an index.
// A worker may have written them, so no pattern becomes a regular expression that could backtrack.

const MAX_RULES = 2000;
/** Git passes over longer lines too. */
const MAX_LINE = 2048;

/** Null matches any run of items. */
type Pattern = (((item: string) => boolean) | null)[];

interface Rule {
  pattern: Pattern;
  lfs: boolean;
}

interface Folder {
  rules?: Rule[];
  /** By name, since building each folder's path for each file would take the square of its depth. */
  inside: Map<string, Folder>;
}

export function lfsMatcher(tree: Tree): (path: RawPath) => Promise<boolean> {
  const root: Folder = { inside: new Map() };
  return async (path) => {
    const names = path.split("/");
    let lfs = false;
    let folder = root;
    for (const [depth, name] of names.entries()) {
      folder.rules ??= await rulesIn(tree, names.slice(0, depth));
      const below = folder.rules.length > 0 ? names.slice(depth) : [];
      lfs = folder.rules.findLast(({ pattern }) => matches(pattern, below))?.lfs ?? lfs;
      const next = folder.inside.get(name) ?? { inside: new Map<string, Folder>() };
      folder.inside.set(name, next);
      folder = next;
    }
    return lfs;
  };
}

async function rulesIn(tree: Tree, folder: string[]): Promise<Rule[]> {
  return parseRules((await tree.read([...folder, ".gitattributes"].join("/")))?.toString("latin1") ?? "");
}

function parseRules(text: string): Rule[] {
  const lines = text.split("\n").filter((line) => line.length < MAX_LINE && line.includes("filter"));
  return lines.slice(0, MAX_RULES).flatMap((line): Rule[] => {
    const [, quoted, bare, rest = ""] = /^[ \t]*(?:"([^"]+)"|([^ \t#!][^ \t]*))[ \t](.*)/s.exec(line) ?? [];
    const filter = rest.split(/\s+/).findLast((word) => /^[-!]?filter(=|$)/.test(word));
    const glob = quoted ?? bare;
    if (!glob || !filter) return [];
    const anchored = glob.includes("/") ? glob.replace(/^\//, "").replace(/\/\*\*$/, "/**/*") : `**/${glob}`;
    return [{ pattern: anchored.split("/").map(nameTest), lfs: filter === "filter=lfs" }];
  });
}

function nameTest(glob: string): Pattern[number] {
  if (glob === "**") return null;
  const pattern = (glob.match(/\[(?:\[:[a-z]+:\]|[^\][])+\]|\\?./gs) ?? []).map((token): Pattern[number] => {
    if (token === "*") return null;
    if (token.length > 2) return picomatch(token, { dot: true, posix: true, windows: false });
    return (char) => token === "?" || char === token.at(-1);
  });
  return (name) => matches(pattern, name);
}

/** On a mismatch, only the latest wildcard takes one more item. */
function matches(pattern: Pattern, items: string | string[]): boolean {
  let [step, at, wildcard, taken] = [0, 0, -1, 0];
  while (at < items.length) {
    if (pattern[step] === null) [wildcard, taken] = [step++, at];
    else if (pattern[step]?.(items[at] ?? "")) [step, at] = [step + 1, at + 1];
    else if (wildcard < 0) return false;
    else [step, at] = [wildcard + 1, ++taken];
  }
  return pattern.slice(step).every((test) => test === null);
}
