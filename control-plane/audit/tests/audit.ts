import { Budget } from "../limits.js";
import type { Files } from "../patch.js";
import { hasTestName } from "../paths.js";
import { quoted, type Report } from "../report.js";
import { Comparison } from "./compare.js";
import { discovery } from "./discovery.js";
import { RustModules } from "./rust-modules.js";
import type { Selection } from "./selection.js";
import { Suite, type TestFile } from "./suite.js";
import type { Unit } from "./trace.js";
import { Values } from "./values.js";

export interface Version {
  tests: TestFile[];
  /** What the changed source files declare, and their own names. */
  names: Set<string>;
}

const MAX_STEPS = 3_000_000;

export async function auditTests(
  before: Version,
  after: Version,
  files: Files,
  selection: Selection,
  report: Report,
): Promise<void> {
  const values = new Values();
  const budget = new Budget(MAX_STEPS, "is among more changed tests than the audit compares");
  const failed = new Set<string>();

  const trace = async ({ tests, names }: Version, other: Version): Promise<{ suite: Suite; units: Unit[] }[]> => {
    const side = {
      values,
      budget,
      renamed: new Set([...names].filter((name) => !other.names.has(name))),
      shared: new Map(),
    };
    const suites: Suite[] = [];
    // Helpers are loaded before the tests that import them.
    for (const file of tests.toSorted((a, b) => Number(hasTestName(a.path)) - Number(hasTestName(b.path)))) {
      const suite = await report.examining(file.path, () => new Suite(side, file));
      if (suite) suites.push(suite);
      else failed.add(file.path);
    }
    const traced = [];
    for (const suite of suites) {
      const units = await report.examining(suite.file.path, () => suite.trace());
      if (units) traced.push({ suite, units });
      else failed.add(suite.file.path);
    }
    return traced;
  };
  const [old, now] = [await trace(before, after), await trace(after, before)];

  const known = new Map(old.map((each) => [each.suite.file.path, each]));
  const modules = new RustModules(files);
  const orphans = new Set<string>();
  for (const { suite } of now) {
    const { path, language } = suite.file;
    if (language === "rust" && !known.has(path) && (await report.examining(path, () => modules.isOrphan(path)))) {
      orphans.add(path);
    }
    if (suite.focused.length > (known.get(path)?.suite.focused.length ?? 0)) {
      for (const line of suite.focused) {
        report.add("test_focused", path, line, "focuses a test, so that others do not run");
      }
    }
  }

  const [oldUnits, newUnits] = [old.flatMap(({ units }) => units), now.flatMap(({ units }) => units)];
  const comparison = new Comparison(oldUnits, newUnits, discovery(selection, orphans), budget, report);
  for (const { suite, units } of old.filter((each) => !failed.has(each.suite.file.path))) {
    const shared = suite.isShared();
    for (const unit of units.filter(({ role }) => role === "test" || shared)) {
      await report.examining(unit.file, () => {
        comparison.account(unit);
      });
    }
  }

  // A new test that is switched off claims a coverage that it does not give.
  const oldChecks = new Set(oldUnits.flatMap(({ checks }) => checks.map(({ id }) => id)));
  const oldNames = new Set(oldUnits.map(({ name }) => name));
  for (const { role, file, name, checks } of newUnits) {
    const skip = checks[0]?.guards.find(({ unconditional }) => unconditional);
    if (role === "test" && skip && !oldNames.has(name) && !checks.some(({ id }) => oldChecks.has(id))) {
      report.add("test_skipped", file, skip.line, `adds the test ${quoted(name)} already skipped`);
    }
  }
}
