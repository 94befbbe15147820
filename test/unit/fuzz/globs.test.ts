import fc from "fast-check";
import picomatch from "picomatch";
import { expect, test } from "vitest";
import { firstOutside, ScopeIndex, stemsOf } from "../../../control-plane/tree/scopes.js";
import { RepositoryPath } from "../../../proto/fields.js";
import { linearTest } from "../../../proto/linear-regex.js";
import { pathMatcher } from "../../../proto/path-matcher.js";
import { fuzz } from "./fuzz.js";

const joined = (parts, most) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: most }).map((all) => all.join(""));
const PLAIN = [
  "a",
  "a",
  "b",
  "/",
  "/",
  ".",
  "*",
  "*",
  "**",
  "**/",
  "/**",
  "?",
  "[ab]",
  "[!a]",
  "{a,b}",
  "{,a/}",
  "{a*,**}",
];
const ODD = ["[", "]", "{", "}", ",", "..", "-", "!", ":", "[[:alpha:]]", "{a..c}", "é", " ", "\n", "@", "#"];
const paths = fc.array(fc.oneof(joined(["a", "b", "/"], 6), joined(["a", "b", "/", ".", ...ODD], 5)), {
  minLength: 20,
  maxLength: 20,
});

test("a glob matches what picomatch says it does", () => {
  const property = fc.property(fc.oneof(joined(PLAIN, 6), joined([...PLAIN, ...ODD], 8)), paths, (glob, texts) => {
    const regex = picomatch.makeRe(glob, { dot: true, noextglob: true, nonegate: true, posix: true, flags: "s" });
    expect([glob, ...texts].filter(linearTest(regex))).toEqual([glob, ...texts].filter((text) => regex.test(text)));
  });
  fuzz(500, property);
});

const patterns = (parts) =>
  joined(parts, 6)
    .map((typed) => RepositoryPath.safeParse(typed).data)
    .filter(Boolean);
const files = fc.array(
  fc.array(joined(["a", "b", ".a"], 2), { minLength: 1, maxLength: 3 }).map((names) => names.join("/")),
  { minLength: 20, maxLength: 20 },
);

test("any path that a file may give matches itself, and protects at least what it allows", () => {
  const property = fc.property(patterns([...PLAIN, ...ODD, ...'()|+"^$\\']), files, (pattern, names) => {
    const [allows, protects] = [false, true].map((broad) => pathMatcher([pattern], { broad }));
    // A name that starts with a quote travels in quotes.
    if (!pattern.startsWith('"')) expect(allows(pattern)).toBe(true);
    expect(names.filter((name) => allows(name) && !protects(name))).toEqual([]);
  });
  fuzz(200, property);
});

test("two scopes that share a file overlap, and one that is within another allows nothing more", () => {
  const property = fc.property(patterns(PLAIN), patterns(PLAIN), files, (inner, outer, names) => {
    const [within, around] = [inner, outer].map((pattern) => names.filter(pathMatcher([pattern], { broad: false })));
    const index = new ScopeIndex();
    index.add(stemsOf([outer]), "outer");
    if (within.some((name) => around.includes(name))) expect(index.overlaps(stemsOf([inner]))).toBe(true);
    // A plain name is taken for a file, so `a` is within `*`. The audit holds a delta to both scopes.
    const meant = /[*?[{]/.test(inner) ? within : within.filter((name) => name === inner);
    if (firstOutside([inner], [outer]) === undefined) expect(around).toEqual(expect.arrayContaining(meant));
  });
  fuzz(200, property);
});

// With backtracking, none of these would ever end.
test.each([
  [`${"*a".repeat(30)}*b`, "a".repeat(254)],
  [`${"**/a/".repeat(30)}**/b`, "a/".repeat(100)],
  [`${"{a,a}".repeat(100)}b`, "a".repeat(100)],
])("a glob with many ways to match is quick to decide: %#", (glob, start) => {
  expect([`${start}b`, `${start}c`].map(pathMatcher([glob], { broad: true }))).toEqual([true, false]);
});
