// The previous release's own runner and CLI, built from this repository's history, against today's server.
import { execFileSync, spawn } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { script, Team } from "../support/deployments.js";
import { scratchFolder } from "../support/files.js";

const PREVIOUS = "6c9a626f3e6d420b2a99682a9ead2380ad88921d";
const ROOT = join(import.meta.dirname, "../..");

function buildPrevious() {
  const cwd = scratchFolder();
  execFileSync("sh", ["-c", 'git -C "$0" archive "$1" | tar -x', ROOT, PREVIOUS], { cwd });
  symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
  execFileSync(process.execPath, ["scripts/build.mjs"], { cwd, stdio: "pipe" });
  return join(cwd, "dist/cli/main.js");
}

test("its runner takes what needs no label, and its CLI lands the change @slow", async () => {
  const cli = buildPrevious();
  const cs = await Team.start({ runner: false });
  onTestFinished(() => cs.remove());
  const repo = cs.repository({ "a.txt": "a\n" });
  const labelled = await cs.run(repo, "true", "--runs-on", "gpu", "--priority", "high", "--detach");
  for (const each of [cs.runner, cs.caller]) {
    each.spawn = (args, { cwd = each.folder } = {}) =>
      spawn(process.execPath, [cli, ...args], { cwd, env: each.env, stdio: ["ignore", "pipe", "pipe"] });
  }
  await cs.startRunner();

  await cs.land(await cs.json(["run", script("echo b >a.txt"), "--gate", "grep b a.txt"], repo), repo);
  expect(readFileSync(join(repo, "a.txt"), "utf8")).toBe("b\n");
  expect(await cs.json(["show", labelled.id])).toMatchObject({
    state: "queued",
    message: expect.stringContaining("No runner with gpu is online."),
  });
}, 600_000);
