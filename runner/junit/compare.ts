import { groupBy } from "../../proto/group-by.js";
import type { LostTest } from "../../proto/invocation.js";
import { scopeOf, type TestCase } from "./test-case.js";

// Pairs each test that ran on the snapshot with one of the delta's, by ever looser likenesses. A test pairs only once,
// so names that repeat are counted, and a test that was there all along never stands in for a lost one.

export type Loss = Omit<LostTest, "gate">;

/** The share of words that a renamed test keeps: if it has the same place among its neighbours, and if not. */
const RENAMED = { inPlace: 0.4, elsewhere: 0.75 };
/** Looking for renames is quadratic. Past this many pairs, what is left counts as missing. */
const MAX_PAIRS = 250_000;
const FILLER = new Set(["test", "tests", "it", "should", "a", "an", "the", "is", "to", "of", "for", "when", "with"]);

const LIKENESSES: ((test: TestCase) => string)[] = [
  (test) => `${test.scope}\n${test.name}`,
  (test) => `${test.scope}\n${steady(test.name)}`,
  // Moved to another file, class or suite.
  ({ name }) => name,
  ({ name }) => steady(name),
];

export function compare(before: TestCase[], after: TestCase[]): Loss[] {
  const pairs = new Map<TestCase, TestCase>();
  const free = new Set(after);
  const unpaired = (): TestCase[] => before.filter((test) => !pairs.has(test));
  const pair = (test: TestCase, successor: TestCase | undefined): void => {
    if (successor && free.delete(successor)) pairs.set(test, successor);
  };

  for (const likeness of LIKENESSES) {
    // Like pairs with like first, or a test that was always skipped could be taken for its namesake.
    for (const key of [(test: TestCase) => `${String(test.skipped)} ${likeness(test)}`, likeness]) {
      const candidates = groupBy([...free].reverse(), key);
      for (const test of unpaired()) pair(test, candidates.get(key(test))?.pop());
    }
  }
  const places = new Map([
    ...placesOf(before, (test) => pairs.get(test)),
    ...placesOf(after, (test) => (free.has(test) ? undefined : test)),
  ]);
  const added = groupBy(free, ({ scope }) => scope);
  const words = new Map([...free].map((test) => [test, wordsOf(test.name)]));
  let budget = MAX_PAIRS;
  for (const test of unpaired().filter(({ skipped }) => !skipped)) {
    const candidates = added.get(test.scope) ?? [];
    if ((budget -= candidates.length) < 0) break;
    const own = wordsOf(test.name);
    const isRenamed = (other: TestCase): boolean =>
      overlap(own, words.get(other) ?? new Set()) >=
      (places.get(test) === places.get(other) ? RENAMED.inPlace : RENAMED.elsewhere);
    pair(
      test,
      candidates.find((other) => free.has(other) && isRenamed(other)),
    );
  }

  // node:test reports a test that has gained subtests as a suite.
  const suites = new Set([...free].filter(({ skipped }) => !skipped).map(({ scope }) => scope));
  return before.flatMap((test): Loss[] => {
    const successor = pairs.get(test);
    const runs = successor ? !successor.skipped : suites.has(scopeOf([test.scope, test.name]));
    if (test.skipped || runs) return [];
    const { title, file, line } = successor ?? test;
    return [{ name: title, file, line, now: successor ? "skipped" : "missing" }];
  });
}

/** A pipe or a wrapper script can swallow the runner's exit status. */
export function failuresIn(tests: TestCase[]): Loss[] {
  const failed = tests.filter((test) => test.failed && !test.skipped);
  return failed.map(({ title, file, line }) => ({ name: title, file, line, now: "failing" }));
}

/** A name without what varies from run to run: parameters, numbers, addresses, UUIDs and temporary paths. */
function steady(name: string): string {
  return name
    .replace(/(?<=\S)[[(].*$|(?<=^\[\d+\]) .*/, "")
    .replace(/\/tmp\/\S*/g, "#")
    .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b|\b(0x)?[\da-f]{6,}\b/gi, "#")
    .replace(/-?\d+(\.\d+)?/g, "#");
}

/** A test's place is the nearest paired test before it in its scope, as the delta's report has that one. */
function placesOf(
  tests: TestCase[],
  pairedAs: (test: TestCase) => TestCase | undefined,
): Map<TestCase, TestCase | undefined> {
  const latest = new Map<string, TestCase>();
  const places = new Map<TestCase, TestCase | undefined>();
  for (const test of tests) {
    const paired = pairedAs(test);
    if (paired) latest.set(test.scope, paired);
    else places.set(test, latest.get(test.scope));
  }
  return places;
}

/** Cut short, so that "adds" and "adding" are one word. */
function wordsOf(name: string): Set<string> {
  const words =
    name
      .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu) ?? [];
  return new Set(words.filter((word) => !FILLER.has(word)).map((word) => word.replace(/(?<=...)(ing|e[sd]|s|e)$/, "")));
}

function overlap(a: Set<string>, b: Set<string>): number {
  return (2 * [...a].filter((word) => b.has(word)).length) / (a.size + b.size || 1);
}
