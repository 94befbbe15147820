import picomatch from "picomatch";
import { linearTest } from "./linear-regex.js";
import { decodePath } from "./path.js";

/**
 * Each pattern is taken as a file, as a folder, and as a glob, since names like `app/[id]` are all three.
 * A `broad` match is for protections, which err the other way: it ignores case, as macOS and Windows do, and a
 * pattern such as `test/*` covers the folders that it matches.
 */
export function pathMatcher(patterns: string[], { broad }: { broad: boolean }): (path: string) => boolean {
  const fold = (text: string): string => (broad ? text.toLowerCase() : text).normalize("NFC");
  const matchers = patterns.map(fold).map((pattern) => {
    const literal = pattern.replace(/\/$/, "");
    const folder = `${literal}/`;
    const namesFolders = broad || !/[*?][^/]*$/.test(pattern);
    const globs = [...(literal === pattern ? [literal] : []), ...(namesFolders ? [`${literal}/**/*`] : [])];
    const tests = /[*?[{]|^\.\//.test(literal) ? globs.map(globTest) : [];
    return (path: string) =>
      literal === "." || path === literal || path.startsWith(folder) || tests.some((matches) => matches(path));
  });
  return (path) => {
    const text = fold(decodePath(path).toString());
    return matchers.some((matches) => matches(text));
  };
}

function globTest(glob: string): (path: string) => boolean {
  // picomatch would read these as a regular expression's groups, quotes and escapes. A wildcard can still be escaped.
  const escaped = glob.replace(/\\[[\]{}*?]|[()|+"^$\\]/g, (text) => (text.length > 1 ? text : `\\${text}`));
  const options = { dot: true, noextglob: true, nonegate: true, posix: true, flags: "s", windows: false };
  const matches = linearTest(picomatch.makeRe(escaped, options));
  // Most paths lack some plain part of the glob, which is far quicker to see.
  const parts = glob
    .replace(/[[{\\].*/s, "")
    .split(/[*?/.]/)
    .filter(Boolean);
  return (path) => path !== "" && parts.every((part) => path.includes(part)) && matches(path);
}
