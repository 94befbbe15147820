// The built program, and its cache of compiled code.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { CLI } from "../../scripts/lib/installation.mjs";
import { scratchFolder } from "../support/files.js";

test("every library that the bundle names loads on a Node that cannot require an ES module", () => {
  const named = readFileSync(join(dirname(CLI), "whole.js"), "utf8").matchAll(/\brequire\(\s*"([^"]+)"/g);
  const program = [...new Set([...named].map(([call]) => `${call});`))].join("");
  const flags = process.features.require_module ? ["--no-experimental-require-module"] : [];
  const { status, stderr } = spawnSync(process.execPath, [...flags, "-e", program], { cwd: dirname(CLI), env: {} });
  expect(program).toContain("fastify");
  expect(status, String(stderr)).toBe(0);
});

test("compiled code is kept in the home, and is replaced if it is damaged or others could write it", () => {
  const [root, HOME] = [scratchFolder(), scratchFolder()];
  cpSync(dirname(CLI), join(root, "dist/cli"), { recursive: true, filter: (path) => !path.endsWith("compiled") });
  writeFileSync(join(root, "dist/cli/compiled"), "");
  writeFileSync(join(root, "package.json"), '{ "version": "7.7.7" }');
  const run = (...args) => spawnSync(process.execPath, [join(root, "dist/cli/main.js"), ...args], { env: { HOME } });
  const folder = join(HOME, ".cache/countersign");
  const file = () => join(folder, readdirSync(folder)[0]);
  function isReplaced(tamper) {
    tamper(file());
    const { ino } = statSync(file());
    expect(String(run("--version").stdout)).toBe("7.7.7\n");
    return statSync(file()).ino !== ino;
  }

  expect([run("--version").status, run("serve", "--help").status, run("list", "--nonsense").status]).toEqual([0, 0, 2]);
  expect(readdirSync(folder)).toEqual([expect.stringMatching(/--version$/)]);
  expect(isReplaced(() => {})).toBe(false);
  expect(isReplaced((path) => writeFileSync(path, "cut short"))).toBe(true);
  expect(isReplaced((path) => chmodSync(path, 0o666))).toBe(true);
});
