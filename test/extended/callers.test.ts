import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { Installation } from "../../scripts/lib/installation.mjs";
import { unpack } from "../support/agent-files.js";

const SESSION = join(import.meta.dirname, "../support/caller-session.mjs");
const folder = mkdtempSync(join(tmpdir(), "countersign-callers-"));

beforeAll(async () => {
  // The sessions have no network to download them over.
  const installation = new Installation({ env: { HOME: process.env.HOME } });
  const made = await installation.json(["image", "--agent", "claude-code", "codex", "gemini"], {
    env: { COUNTERSIGN_HOME: installation.home },
  });
  rmSync(installation.folder, { recursive: true });
  expect(made, made.message).toMatchObject({ code: 0 });
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function session(agent, binary) {
  const isolated = [...(process.getuid() === 0 ? [] : ["--map-root-user"]), "--net"];
  const start = [
    "sh",
    "-c",
    'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"',
    "sh",
    process.execPath,
    SESSION,
  ];
  const args = [...isolated, ...start, agent, binary, inject("emptyDatabase")];
  const seen = JSON.parse((await promisify(execFile)("unshare", args, { maxBuffer: 1 << 26 })).stdout);
  expect(seen.init, seen.init.message).toMatchObject({ code: 0, gates: ["npm test"] });
  expect(seen.removed, seen.removed.message).toMatchObject({ code: 0 });
  expect(seen.removed.files.filter(({ action }) => action !== "remove")).toEqual([]);
  return seen;
}

function expectDelegated({ delegated: { calls, stdout }, tasks, greeting }, model) {
  const [own, workers] = [true, false].map((mine) => calls.filter((call) => (call.model === model) === mine));
  const results = own.at(-1).results.join("\n");
  expect(own[0].raw).toContain("countersign-delegate");
  expect(results).toMatch(/`npm test` passed[^]*\n\+hello\n[^]*Binding: /);
  expect(greeting, results).toBe("hello\n");
  expect(stdout).toContain("It is done.");
  // The server was started by the agent's `countersign mcp`, so the key came through the agent.
  expect(workers.map(({ model, key }) => `${model} ${key}`)).toEqual(Array(2).fill("claude-haiku-4-5 dummy-key"));
  expect(tasks.find(({ kind }) => kind === "change")).toMatchObject({
    applied: true,
    approval: { by: { kind: "agent", fingerprint: expect.stringContaining(model.replace("-preview", "")) } },
  });
}

test.concurrent(
  "Claude Code, set up by init, delegates, reads, approves and applies, and its hook answers",
  async () => {
    const seen = await session("claude-code", join(await unpack("claude-code", folder), "claude"));
    expectDelegated(seen, "claude-opus-4-8");

    const { calls, stdout } = seen.asked;
    expect(calls.map(({ model }) => model)).toEqual(["claude-haiku-4-5"]);
    expect(calls[0].raw).toContain("grep -q hello");
    expect(seen.tasks.find(({ kind }) => kind === "ask").created_by).toMatchObject({
      fingerprint: "claude-code:hook:default",
    });
    expect(stdout).toMatch(/Forty-two\.\s+\(haiku, \$/);
  },
);

test.concurrent("Codex, set up by init, delegates, reads, approves and applies @slow", async () => {
  const vendor = join(await unpack("codex", folder), "vendor");
  expectDelegated(await session("codex", join(vendor, readdirSync(vendor)[0], "bin/codex")), "gpt-5.5");
});

test.concurrent("Gemini CLI, set up by init, delegates, reads, approves and applies @slow", async () => {
  expectDelegated(
    await session("gemini", join(await unpack("gemini", folder), "bundle/gemini.js")),
    "gemini-3.1-pro-preview",
  );
});
