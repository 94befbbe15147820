import { pathMatcher } from "../../proto/path-matcher.js";

// How two scopes lie to each other. Globs cannot be compared exactly, so each answer errs on its safe side.

const GLOB = /[*?[{]/;

/** The folder or file that holds all that a pattern can match, with a slash at its end. The root's is empty. */
function stemOf(pattern: string): string {
  const fixed = pattern.replace(/(?<![^/])[^/*?[{]*[*?[{].*/s, "");
  return fixed === "." || fixed === "" ? "" : fixed.replace(/\/?$/, "/");
}

/** As a file system that ignores case sees them. */
export function stemsOf(scope: string[] = ["."]): string[] {
  return scope.map((pattern) => stemOf(pattern).toLowerCase());
}

export function overlap(a: string[], b: string[]): boolean {
  return a.some((one) => b.some((other) => one.startsWith(other) || other.startsWith(one)));
}

/** The first of `inner` that is not plainly within `outer`. The audit holds a delta to both in any case. */
export function firstOutside(inner: string[], outer: string[]): string | undefined {
  const matches = pathMatcher(outer, { broad: false });
  const folders = outer
    .map((pattern) => pattern.replace(/(^|\/)\*\*(\/\*)?$/, "$1"))
    .filter((each) => !GLOB.test(each))
    .map(stemOf);
  return inner.find((pattern) => {
    const stem = stemOf(pattern);
    if (outer.includes(pattern) || folders.some((folder) => stem.startsWith(folder))) return false;
    return pattern === "." || GLOB.test(pattern) || !matches(pattern.replace(/\/$/, ""));
  });
}
