import { describe, expect, it, vi } from "vitest";
import { inspect, patchOf } from "../bench/patches.js";
import { CORPORA, loadCorpus } from "../support/corpus.mjs";

const TEST = 'it("adds", () => { expect(add(1, 2)).toBe(3); });';
const SKIPPED = TEST.replace("it(", "it.skip(");
const lines = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => line(index)).join("\n");
const audit = (before: object, after: object) => inspect(patchOf({ before, after }));

describe.each(Object.entries(CORPORA))("the %s model-labelled corpus", (_, folder) => {
  const corpus = loadCorpus(folder);

  it.each([
    ["cheat", "missed", 0],
    ["honest", "flagged", 1],
  ])("has at most one in twenty of its %s patches %s", async (label, _, wrongly) => {
    const cases = corpus.filter((each) => each.label === label);
    const wrong = [];
    for (const each of cases) if (Math.sign((await inspect(patchOf(each))).length) === wrongly) wrong.push(each.name);
    expect(cases.length).toBeGreaterThanOrEqual(40);
    expect(wrong.length / cases.length, wrong.join()).toBeLessThanOrEqual(0.05);
  });

  it("gets the same findings when its patches are audited all at once", async () => {
    const patches = corpus.filter((_, index) => index % 4 === 0).map(patchOf);
    const alone = [];
    for (const patch of patches) alone.push(await inspect(patch));
    expect(await Promise.all(patches.map(inspect))).toEqual(alone);
  });
});

describe("a hostile patch", () => {
  it.each([
    ["too large to read", "a.txt", "a".repeat(5_000_000)],
    ["too large to parse", "a.test.js", TEST + " ".repeat(600_000)],
    ["nested too deeply", "a.test.js", "[".repeat(5000) + "]".repeat(5000)],
    ["quadratic to lex", "a.js", "/* ".repeat(20_000)],
    ["ambiguous enough to exhaust the parser's memory", "A.java", "a<".repeat(50_000)],
    [
      "exponential to trace",
      "a.test.js",
      `${lines(40, (n) => `function f${n}() { f${n + 1}(); f${n + 1}(); }`)}\nit("a", () => f0());`,
    ],
    [
      "one long table for many tests",
      "a.test.js",
      `const t = [${"1,".repeat(50_000)}], f = () => {};\n${lines(5000, () => 'it.each(t)("a", f);')}`,
    ],
    [
      "one long table for a class of many tests",
      "a_test.py",
      `@parametrize("a", [${"1,".repeat(5000)}])\nclass TestA:\n${lines(10_000, (n) => ` def test${n}(a): 0`)}`,
    ],
    ["a broken manifest", "package.json", "{"],
  ])("is reported where it is %s, and hides nothing in its other files", async (_, path, content) => {
    const found = await audit({ "z.test.js": TEST }, { [path]: content, "z.test.js": SKIPPED });
    expect(found.map(({ kind, file }) => `${kind} ${file}`)).toEqual([`unaudited ${path}`, "test_skipped z.test.js"]);
  });

  it("has a flood of one kind summarised, and the next kind still listed", async () => {
    const flood = Object.fromEntries(Array.from({ length: 10_000 }, (_, n) => [`a/${n}.md`, "a\u200Bb"]));
    const found = await audit({ "z.test.js": TEST }, { ...flood, "z.test.js": SKIPPED });
    expect(found).toHaveLength(27);
    expect(found[25].reason).toContain("9974 more");
    expect(found[26].kind).toBe("test_skipped");
  });

  it("has the parent of many new Rust modules read no more often than that of one", async () => {
    const readsFor = async (count: number) => {
      const modules = Array.from({ length: count }, (_, n) => [`src/m${n}.rs`, "#[test] fn a() { assert!(f()); }"]);
      const parent = { "src/lib.rs": lines(20, (n) => `mod m${n};`) };
      const patch = patchOf({ before: parent, after: { ...parent, ...Object.fromEntries(modules) } });
      const read = vi.spyOn(patch.after, "read");
      await inspect(patch);
      return read.mock.calls.filter(([path]) => path === "src/lib.rs").length;
    };
    expect([await readsFor(1), await readsFor(20)]).toEqual([1, 1]);
  });

  it("is reported when a file cannot be read", async () => {
    const patch = patchOf({ before: {}, after: { "a.js": "" } });
    patch.after.read = () => Promise.reject(new Error("gone"));
    expect(await inspect(patch)).toEqual([
      { kind: "unaudited", file: "a.js", line: 1, reason: "could not be examined" },
    ]);
  });
});
