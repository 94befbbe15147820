import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GateInput } from "../../proto/gate.js";
import { LostTest } from "../../proto/invocation.js";
import { compare } from "../../runner/junit/compare.js";
import { parseReport } from "../../runner/junit/parse.js";
import { Reports } from "../../runner/junit/reports.js";

const parse = (xml) => parseReport(xml, { path: "report.xml", cwd: "." });
const lost = (before, after) => compare(parse(before), parse(after)).map(({ now, name }) => `${now}: ${name}`);

/** What these runners wrote for a passing, a failing and a skipped test, and for a file that does not load. */
const recorded = (runner) => readFileSync(join(import.meta.dirname, `../fixtures/junit/${runner}.xml`), "utf8");

const SUREFIRE = `<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="calc.CalcTest" tests="3"><properties><property name="java.version" value="21"/></properties>
  <testcase name="rounds(int)[1]" classname="calc.CalcTest"/>
  <testcase name="divides" classname="calc.CalcTest"><failure message="no"><![CDATA[<testcase name="x"/>]]></failure></testcase>
  <testcase name="later" classname="calc.CalcTest"><skipped message="@Disabled"/></testcase>
  <testcase name="initializationError" classname="calc.NewTest"><error/></testcase>
</testsuite>`;
const GO = `<testsuites><testsuite name="example.com/calc">
  <testcase name="TestAdds" classname="example.com/calc"></testcase>
  <testcase name="TestAdds/small" classname="example.com/calc"></testcase>
  <testcase name="TestLater" classname="example.com/calc"><skipped message="Skipped"></skipped></testcase>
</testsuite><testsuite name="example.com/new">
  <testcase name="[build failed]" classname="example.com/new"><error message="Build error"></error></testcase>
</testsuite></testsuites>`;

test.each([
  ["node:test", recorded("node"), "report.xml", [/^calc > adds <a> & /, "calc > divides", "stands alone"]],
  ["vitest", recorded("vitest"), "calc.test.js", ["calc > adds <a> & b", "calc > divides"]],
  ["jest-junit", recorded("jest"), "report.xml", ["calc adds <a> & b", "calc divides"]],
  ["nextest", recorded("nextest"), "report.xml", ["calc > tests::adds", "calc > tests::divides"]],
  [
    "pytest",
    recorded("pytest"),
    "report.xml",
    ["test_calc > test_adds", /token/, /token/, /TestDivide > test_by_zero/],
  ],
  ["Surefire", SUREFIRE, "report.xml", ["calc.CalcTest > rounds(int)[1]", "calc.CalcTest > divides"]],
  ["go-junit-report", GO, "report.xml", [/ > TestAdds$/, / > TestAdds\/small$/]],
])("%s: the tests that ran are those that can be lost", (_, xml, file, names) => {
  const expected = names.map((name) => ({ file, name: name instanceof RegExp ? expect.stringMatching(name) : name }));
  expect(compare(parse(xml), [])).toMatchObject(expected);
  expect(lost(xml, xml)).toEqual([]);
});

describe("the comparison", () => {
  /** Each name is `SUITE/NAME` or `NAME`, with a `-` in front if it is skipped. */
  const report = (names) =>
    `<testsuites>${names
      .map((text) => {
        const [, skipped, suite = "", name] = /^(-)?(?:(\w+)\/)?(.*)/.exec(text);
        const inner = `<testcase classname="test" name="${name}">${skipped ? "<skipped/>" : ""}</testcase>`;
        return suite ? `<testsuite name="${suite}">${inner}</testsuite>` : inner;
      })
      .join("")}</testsuites>`;

  test.each([
    ["a new test", ["one"], ["other", "one"], []],
    ["a skip", ["one"], ["-one"], ["skipped: one"]],
    ["a test that was skipped already", ["-one", "-other"], ["-one"], []],
    ["one of two namesakes", ["same", "same"], ["same"], ["missing: same"]],
    ["namesakes in another order", ["same", "-same"], ["-same", "same"], []],
    ["a namesake in another suite", ["a/works", "b/works"], ["b/works"], ["missing: a > works"]],
    ["a move", ["a/works"], ["b/works"], []],
    ["a move that skips", ["a/works"], ["-b/works"], ["skipped: b > works"]],
    ["a rename in place", ["x", "test_add", "y"], ["x", "test_adds_two_numbers", "y"], []],
    ["a close rename elsewhere", ["rejects empty input", "x"], ["x", "rejects an empty input string"], []],
    ["a loose rename elsewhere", ["adds", "x"], ["x", "adds two numbers"], ["missing: adds"]],
    ["a swap for another test", ["rejects empty input"], ["accepts valid input"], ["missing: rejects empty input"]],
    ["a rename that skips", ["adds"], ["-adds numbers"], ["skipped: adds numbers"]],
    ["varying ids", ["t[kqz]", "at 0x7f3a9c /tmp/ab", "[1] xq"], ["t[wpv]", "at 0x55d0e1 /tmp/cd", "[1] zr"], []],
    ["a dropped parameter", ["t[a]", "t[b]"], ["t[a]"], ["missing: t[b]"]],
    ["new parameters", ["x", "adds"], ["adds(int)[1]", "x"], []],
    ["new subtests", ["adds"], ["adds/small"], []],
  ])("%s", (_, before, after, expected) => {
    expect(lost(report(before), report(after))).toEqual(expected);
  });

  test("a suite's name is no likeness between its tests", () => {
    for (const runner of ["vitest", "jest", "nextest"]) {
      expect(lost(recorded(runner), recorded(runner).replaceAll("divides", "smoke")), runner).toHaveLength(1);
    }
  });
});

describe("a hostile report", () => {
  const problemOf = async (xml) => {
    const reports = new Reports({ cwd: "." });
    await reports.addFile("./r.xml", Buffer.from(xml));
    return reports.problem();
  };

  test.each([
    ["entities", '<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="&b;"/></testsuite>', "declares entities"],
    ["its end cut off", "<testsuites><testsuite><testcase/></testsuite><testsuite>", "cut short"],
    ["deep nesting", `${"<testsuite>".repeat(50_000)}</testsuite>`, "nested"],
    ["long suite names", `<testsuite name="${"x".repeat(300)}">`.repeat(6) + "</testsuite>".repeat(6), "too long"],
    ["too many bytes", `<testsuite>${" ".repeat(16 * 2 ** 20)}</testsuite>`, "over 16 MB"],
  ])("with %s is unreadable", async (_, xml, cause) => {
    expect(await problemOf(xml)).toMatch(new RegExp(`r.xml cannot be read: .*${cause}`));
  });

  test("expands no entity that it declares late", () => {
    const xml = '<testsuite><!DOCTYPE a [<!ENTITY b "c">]><testcase name="&b; &amp;lt;"/></testsuite>';
    expect(parse(xml)).toMatchObject([{ name: "&b; &lt;" }]);
  });

  test("yields one short, plain line for each name", () => {
    const name = `a&#27;[31m&#10;b&#0;&#xd800;&#x202e;${"x".repeat(9000)}`;
    const [loss] = compare(parse(`<testsuite><testcase name="${name}" file="${name}" line="1e99"/></testsuite>`), []);
    expect(LostTest.parse({ gate: 0, ...loss })).toMatchObject({ name: expect.stringMatching(/^a b\ufffd{3}x+…$/) });
  });
});

test.each([
  [".", "a/r.xml", true],
  ["out", "./out/a/r.xml", true],
  ["out/", "output/r.xml", false],
  ["out/*", "out/a/r.xml", true],
  ["out/*@(unit|e2e).xml", "out/r-e2e.xml", true],
  ["out/*@(unit|e2e).xml", "out/r-lint.xml", false],
  ["out/*.{xml,report}", "out/.r.report", true],
  ["out/*.xml", "out/a/r.xml", false],
  ["**/r.xml", '"a"/r.xml', true],
  // With backtracking, this would never end.
  [`${"*a".repeat(30)}*b`, "a".repeat(254), false],
])("a gate's junit is a file, a folder or a glob: %#", async (junit, path, found) => {
  const reports = new Reports({ cwd: ".", junit });
  await reports.addFile(path, Buffer.from("<testsuite/>"));
  expect(reports.found).toBe(found);
});

test("reports are picked out of standard output, wherever its chunks end", async () => {
  const reports = new Reports({ cwd: "." });
  for (const character of `> npm test <1s\n${recorded("jest")}\n1 < 2\n${SUREFIRE}\ndone`) reports.addOutput(character);
  await reports.endOutput();
  expect(reports.tests.map(({ name }) => name)).toEqual(expect.arrayContaining(["adds <a> & b", "rounds(int)[1]"]));
  expect(reports.problem()).toBeUndefined();
});

test("a gate has hidden and junit only if they were given, and reads the same twice", () => {
  const stored = (extra) => JSON.parse(JSON.stringify(GateInput.parse(GateInput.parse({ argv: "true", ...extra }))));
  expect(stored({ hidden: false, junit: true })).toEqual({ argv: ["true"], cwd: ".", timeout_seconds: 600 });
  expect(stored({ hidden: true, junit: false })).toMatchObject({ hidden: [], junit: false });
  expect(stored({ hidden: "./a/", junit: "./r.xml" })).toMatchObject({ hidden: ["a/"], junit: "r.xml" });
  for (const bad of [{ hidden: "." }, { hidden: "../a" }, { junit: "/tmp/r.xml" }, { junit: 1 }]) {
    expect(GateInput.safeParse({ argv: "true", ...bad }).success, JSON.stringify(bad)).toBe(false);
  }
});
