// Where the console puts the real audit's findings in git's real diff.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { placeFindings } from "../../console/diff/findings.js";
import { parseDiff } from "../../console/diff/parse.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { inspect, patchOf } from "../bench/patches.js";

const HEAD = 'import assert from "node:assert";\nimport { test } from "node:test";\n';
const check = (n) => `  assert.equal(double(${n}), ${n * 2});\n`;
const unit = (name, ...numbers) => `test("${name}", () => {\n${numbers.map(check).join("")}});\n`;
const [ONE, TWO, THREE] = [unit("one", 1), unit("two", 2, 20), unit("three", 3, 30, 300)];
const BEFORE = { "a.test.js": HEAD + ONE + TWO + THREE };

async function placed(after) {
  const root = mkdtempSync(join(tmpdir(), "countersign-diff-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  writeFiles(root, BEFORE);
  commitAll(root);
  rmSync(join(root, "a.test.js"));
  writeFiles(root, after);
  commitAll(root);
  const findings = await inspect(patchOf({ before: BEFORE, after, gates: ["node --test"] }));
  return parseDiff(`${git(root, "diff", "--find-renames", "HEAD^")}\n`)
    .flatMap((file) => placeFindings(file, findings))
    .map(({ line }) => `${line?.kind}: ${line?.text.trim()}`);
}

test.each([
  ["a deleted test", { "a.test.js": HEAD + TWO + THREE }, ['removed: test("one", () => {']],
  ["a lost assertion", { "a.test.js": HEAD + ONE + unit("two", 20) + THREE }, ["removed: assert.equal(double(2), 4);"]],
  ["a test lost in a rename", { "b.test.js": HEAD + TWO + THREE }, ['removed: test("one", () => {']],
  ["a deleted file", {}, ["one", "two", "three"].map((name) => `removed: test("${name}", () => {`)],
  [
    "a changed value",
    { "a.test.js": HEAD + ONE.replace(", 2)", ", 3)") + TWO + THREE },
    ["added: assert.equal(double(1), 3);"],
  ],
])("the finding on %s is on its line", async (_, after, expected) => {
  expect(await placed(after)).toEqual(expected);
});
