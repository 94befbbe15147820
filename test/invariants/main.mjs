// Breaks each invariant in a copy of the source, and fails unless a test notices. Arguments choose invariants by number.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { breached, BREACHES } from "./breaches.mjs";

const ROOT = join(import.meta.dirname, "../..");
const asked = process.argv.slice(2);
const unknown = asked.find((typed) => !BREACHES.some(({ number }) => String(number) === typed));
if (unknown !== undefined) {
  console.error(`There is no invariant "${unknown}". Give numbers from 1 to ${BREACHES.length}, or none for all.`);
  process.exit(2);
}

const copy = mkdtempSync(join(tmpdir(), "countersign-invariants-"));
const node = (...args) => spawnSync(process.execPath, args, { cwd: copy, encoding: "utf8", maxBuffer: 2 ** 28 });

function copySource() {
  const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  for (const path of execFileSync("git", listing, { cwd: ROOT, encoding: "utf8" }).split("\0")) {
    if (path && existsSync(join(ROOT, path))) cpSync(join(ROOT, path), join(copy, path));
  }
  for (const name of ["node_modules", ".tools"]) {
    if (existsSync(join(ROOT, name))) symlinkSync(join(ROOT, name), join(copy, name));
  }
}

function build() {
  const { status, stderr } = node("scripts/build.mjs", "--if-stale");
  if (status !== 0) throw new Error(`The build failed:\n${stderr}`);
}

/** Why the one named test failed, or undefined if it passed. */
function runTest({ test, title }) {
  // Unit tests import the source itself.
  if (!test.startsWith("test/unit/")) build();
  const report = join(copy, "report.json");
  rmSync(report, { force: true });
  const pattern = title.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const flags = ["--testNamePattern", pattern, "--reporter=json", `--outputFile=${report}`];
  const { stderr } = node("node_modules/vitest/vitest.mjs", "run", test, ...flags);
  const files = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")).testResults : [];
  // A test is skipped when its file does not load or its set-up fails, and has then noticed nothing.
  const ran = files.flatMap((file) => file.assertionResults).filter(({ status }) => /passed|failed/.test(status));
  if (ran.length !== 1) throw new Error(`${ran.length} tests ran, not one. ${files[0]?.message || stderr}`);
  const [{ status, failureMessages }] = ran;
  return status === "passed" ? undefined : stripVTControlCharacters(failureMessages[0]).split("\n")[0];
}

/** Returns what the test said of the breach. */
function check(breach) {
  const path = join(copy, breach.file);
  const source = readFileSync(path, "utf8");
  const broken = breached(source, breach);
  const fault = runTest(breach);
  if (fault !== undefined) throw new Error(`The test fails with no edit: ${fault}`);
  writeFileSync(path, broken);
  try {
    const complaint = runTest(breach);
    if (complaint === undefined) throw new Error("The test still passes.");
    return complaint;
  } finally {
    writeFileSync(path, source);
  }
}

try {
  copySource();
  build();
  for (const breach of BREACHES.filter(({ number }) => asked.length === 0 || asked.includes(String(number)))) {
    console.log(`${breach.number}. ${breach.invariant}\n   If ${breach.breach}, ${breach.test} must fail.`);
    try {
      console.log(`   Noticed: ${check(breach)}`);
    } catch (error) {
      console.log(`   FAILED: ${error.message}`);
      process.exitCode = 1;
    }
  }
} finally {
  rmSync(copy, { recursive: true, force: true });
}
