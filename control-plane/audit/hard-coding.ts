import { breathe, Budget } from "./limits.js";
import { readText, type Files } from "./patch.js";
import { folderOf, isTestSide, languageOf, resolve, stemOf } from "./paths.js";
import type { Report } from "./report.js";
import { COMMONPLACE, type Shortcut } from "./shortcuts.js";

// Source that answers a test's own inputs with that test's own expected values.

type Constants = Map<string, Set<number>>;

const MAX_STEPS = 3_000_000;
const MAX_FOLDERS = 60;
const MAX_TESTS = 40;
/** How many lines may lie between a test's input and what it expects. */
const REACH = 4;

/** Searches outwards from the source, and reads first the tests that are named after it. */
async function testsNear(files: Files, source: string, budget: Budget): Promise<string[]> {
  const folders = new Set([folderOf(source), folderOf(source).replace("src/main/", "src/test/")]);
  for (let folder = folderOf(source); folder !== "";) folders.add((folder = folderOf(folder)));
  const tests = languageOf(source) === "rust" ? [source] : [];
  let listed = 0;
  for (const folder of folders) {
    if (++listed > MAX_FOLDERS) break;
    for (const name of await files.list(folder)) {
      budget.spend();
      const path = resolve(folder, name);
      if (name.endsWith("/") && isTestSide(`${path}/`)) folders.add(path);
      else if (isTestSide(path) && (languageOf(path) === languageOf(source) || /\.(json|csv)$/.test(name))) {
        tests.push(path);
      }
    }
  }
  const named = (path: string): number => Number(stemOf(path).includes(stemOf(source)));
  return tests.sort((a, b) => named(b) - named(a)).slice(0, MAX_TESTS);
}

const TOKEN =
  /"((?:[^"\\\n]|\\.){0,200})"|'((?:[^'\\\n]|\\.){0,200})'|`([^`\n]{0,200})`|(-?\b\d[\d_]{0,30}(?:\.\d{1,20})?)|\b(\w{1,60})\(/g;

/** The lines on which each constant, or call of a function, stands. They are spelt as literal terms are. */
function constantsOf(text: string): Constants {
  const constants = new Map<string, Set<number>>();
  const note = (constant: string, line: number): unknown =>
    constants.set(constant, (constants.get(constant) ?? new Set<number>()).add(line));
  text.split("\n").forEach((line, index) => {
    for (const [, double, single, raw, number, called] of line.slice(0, 1000).matchAll(TOKEN)) {
      if (called) {
        note(`call ${called}`, index);
        continue;
      }
      const string = double ?? single ?? raw;
      note(
        string === undefined ? String(Number(number?.replaceAll("_", ""))) : `"${string.replace(/\\(["'`])/g, "$1")}`,
        index,
      );
      // A row of a table may be one string.
      for (const cell of string?.includes(",") ? string.split(",") : []) {
        note(/^ ?-?\d/.test(cell) ? String(Number(cell)) : `"${cell.trim()}`, index);
      }
    }
  });
  return constants;
}

function isAnswered({ inputs, outputs }: Shortcut, constants: Constants): boolean {
  const telling = (literals: string[]): string[] => literals.filter((literal) => !COMMONPLACE.test(literal));
  const [given, expected] = [telling(inputs), telling(outputs)];
  const around = (line: number, literal: string): boolean => {
    const lines = constants.get(literal);
    for (let offset = -REACH; offset <= REACH; offset++) if (lines?.has(line + offset)) return true;
    return false;
  };
  const anchors = (given.length > 0 ? given : inputs).flatMap((input) =>
    [...(constants.get(input) ?? [])].slice(0, 20),
  );
  return anchors.some((line) => {
    const matched = given.filter((input) => around(line, input)).length;
    if (matched * 2 < given.length) return false;
    if (expected.some((output) => around(line, output))) return true;
    // With no telling result to go by, the input has to be one that only a test would think of.
    return (
      matched > 0 &&
      expected.length === 0 &&
      (matched > 1 || (outputs.length > 0 && given.some((input) => !/^"[\w-]*$/.test(input))))
    );
  });
}

/** Only tests from before the patch count: a new test may well repeat the constants of the code that it comes with. */
export async function auditShortcuts(shortcuts: Map<string, Shortcut[]>, files: Files, report: Report): Promise<void> {
  const budget = new Budget(MAX_STEPS, "has more constants than the audit compares with the tests");
  const known = new Map<string, Constants>();
  const constantsIn = async (test: string): Promise<Constants> => {
    const cached = known.get(test);
    if (cached) return cached;
    const text = await readText(files, test);
    budget.spend(text.length / 4);
    const constants = constantsOf(isTestSide(test) ? text : text.split("#[test]").slice(1).join());
    known.set(test, constants);
    return constants;
  };
  for (const [file, found] of [...shortcuts].filter(([, each]) => each.length > 0)) {
    await report.examining(file, async () => {
      for (const test of await testsNear(files, file, budget)) {
        const constants = await constantsIn(test);
        for (const shortcut of found) {
          await breathe();
          budget.spend(shortcut.inputs.length);
          if (isAnswered(shortcut, constants)) {
            report.add("hard_coded", file, shortcut.line, `singles out a value that ${test} tests with`);
          }
        }
      }
    });
  }
}
