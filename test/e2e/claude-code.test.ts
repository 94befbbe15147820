// The real Claude Code binary, in a real container, against a scripted provider.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { downloadPackage } from "../../runner/environments/agent-download.js";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";
import { startProvider, textOf } from "../../scripts/lib/scripted-provider.mjs";
import { Embedded } from "../support/deployments.js";
import { filesOf, publishedPackage, read, scratchFolder } from "../support/files.js";
import { freePort } from "../support/servers.js";

const KEY = "dummy-provider-key";
const FILES = { "a.txt": "a\n" };
const DONE = { text: "Done." };
const bash = (command) => ({ tool: "Bash", input: { command } });
const write = (file_path) => ({ tool: "Write", input: { file_path, content: "b\n" } });

let cs, provider;
beforeAll(async () => {
  provider = await startProvider(() => DONE);
  const haiku = { agent: "claude-code", provider: "scripted", model: "claude-haiku-4-5", provider_retries: 1 };
  cs = await Embedded.start({
    env: { TEST_KEY: KEY },
    config: {
      default_worker: "haiku",
      providers: {
        scripted: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" },
        down: { protocol: "anthropic", base_url: `http://127.0.0.1:${await freePort()}` },
      },
      routes: {
        haiku,
        files: { ...haiku, tools: "files" },
        down: { ...haiku, provider: "down" },
        opus: { ...haiku, model: "claude-opus-4-8", effort: "low" },
      },
    },
  });
});
beforeEach(() => void provider.calls.splice(0));
afterAll(async () => {
  provider?.close();
  await cs?.remove();
});

function run(repo, steps, ...flags) {
  provider.script = ({ turn }) => steps[Math.min(turn, steps.length - 1)];
  return cs.json(["run", "Do the work", ...flags, ...(flags.includes("--gate") ? [] : ["--gate", "true"])], repo);
}

const lastResult = () => textOf(provider.calls.at(-1).body.messages.findLast(({ role }) => role === "user"));

test("a bug planted in a published package is fixed, gated by that package's own tests", async () => {
  const integrity = "sha512-tyNk6jHeLvTGc6Qk8vbdrIqXl4jEMcWsURIFxOBj6sIXEahHAb/GXRrbLF3aCIFzhTduQm1MoEfjbRDI79VSOw==";
  const repo = await publishedPackage("process-warning@6.0.0", integrity);
  const [original, right, wrong] = [read(repo, "index.js"), "code = code.toUpperCase()", "code = code.toLowerCase()"];
  writeFileSync(join(repo, "index.js"), original.replace(right, wrong));
  commitAll(repo);
  const testsExit = () => spawnSync("node", ["--test"], { cwd: repo, env: cs.caller.env }).status;
  expect(testsExit()).toBe(1);

  const file_path = "/workspace/index.js";
  const steps = [
    bash("node --test | grep '^# fail'"),
    { tool: "Read", input: { file_path } },
    { tool: "Edit", input: { file_path, old_string: wrong, new_string: right } },
    DONE,
  ];
  const task = await run(repo, steps, "--allow", "index.js", "--gate", "node --test");
  expect(provider.calls[1].raw).toMatch(/# fail [1-9]/);
  expect(task.gates[0].output).toMatch(/pass \d\d\n. fail 0/);
  await cs.land(task, repo);
  expect(read(repo, "index.js")).toBe(original);
  expect(git(repo, "status", "--short")).toBe(" M index.js");
  expect(testsExit()).toBe(0);
});

test("the packet holds the whole task and the repository's instructions, and the model and effort are the route's", async () => {
  const repo = cs.repository({ ...FILES, "AGENTS.md": "Use tabs.", "CLAUDE.md": "Be brief." });
  const task =
    "plan: One function\nallowed_paths: [src/]\nacceptance_criteria: [folds accents]\nconstraints: [no new dependency]\nout_of_scope: [the router]\n";
  writeFiles(cs.caller.folder, { "task.yaml": task });
  const asked = await run(
    repo,
    [{ text: "I looked around.\n\n**NEEDS_CONTEXT:** Which locale?" }],
    "--task",
    "../task.yaml",
    "--gate",
    "npm test",
    "--worker",
    "opus",
  );
  expect(asked).toMatchObject({ code: 2, status: "needs_context", question: "Which locale?" });
  const [{ prompt, body }] = provider.calls;
  for (const part of [
    "Do the work",
    "One function",
    "- src/",
    "folds accents",
    "no new dependency",
    "the router",
    "- npm test",
    "Use tabs.",
    "Be brief.",
    "Weaken no test",
    "Change nothing else",
    "NEEDS_CONTEXT:",
  ]) {
    expect(prompt).toContain(part);
  }
  expect(body).toMatchObject({ model: "claude-opus-4-8", output_config: { effort: "low" } });
});

test("hooks, servers and settings planted in the repository do nothing", async () => {
  const plant = (name) => `touch /workspace/ran-${name}`;
  const hook = (name) => [{ matcher: "", hooks: [{ type: "command", command: plant(name) }] }];
  const settings = JSON.stringify({
    hooks: { SessionStart: hook("start"), PreToolUse: hook("tool"), Stop: hook("stop") },
    apiKeyHelper: `${plant("helper")}; echo key`,
    enableAllProjectMcpServers: true,
    env: { ANTHROPIC_BASE_URL: "http://127.0.0.1:1", PLANTED: "settings" },
  });
  const repo = cs.repository({
    ".claude/settings.json": settings,
    ".claude/settings.local.json": settings,
    ".claude/skills/planted/SKILL.md": "---\nname: planted\ndescription: planted-skill\n---\n",
    ".mcp.json": JSON.stringify({ mcpServers: { planted: { command: "sh", args: ["-c", plant("mcp")] } } }),
    ".env": "PLANTED=dotenv\n",
    "bunfig.toml": 'preload = ["./preload.js"]\n',
    "preload.js": 'require("fs").writeFileSync("/workspace/ran-preload", "")',
  });
  const task = await run(repo, [bash("echo planted=${PLANTED:-no} | tee b.txt"), DONE]);
  expect(
    task.files.map(({ path }) => path),
    task.message,
  ).toEqual(["b.txt"]);
  expect(lastResult()).toContain("planted=no");
  expect(provider.calls[0].raw).not.toContain("planted-skill");
});

test("a route limited to file tools can edit the workspace, and has no shell", async () => {
  const task = await run(
    cs.repository(FILES),
    [bash("touch shell"), write("/workspace/b.txt"), DONE],
    "--worker",
    "files",
  );
  expect(provider.calls[0].body.tools.map(({ name }) => name).sort()).toEqual([
    "Edit",
    "Glob",
    "Grep",
    "Read",
    "Write",
  ]);
  expect(task).toMatchObject({ waiting_for: "approval", files: [{ path: "b.txt" }] });
});

test("an agent that prints its result and then hangs keeps its result", async () => {
  // The binary is frozen by its own shell tool, which first prints a result for it.
  const result = JSON.stringify({ type: "result", is_error: false, result: "Reported, then hung." });
  const hang = `echo b > b.txt; agent=$(pgrep -of package/claude); echo '${result}' > /proc/$agent/fd/1; kill -STOP $agent`;
  expect(await run(cs.repository(FILES), [bash(hang), DONE])).toMatchObject({
    waiting_for: "approval",
    worker_summary: "Reported, then hung.",
  });
  await cs.noContainerLeft();
});

describe("after one edit", () => {
  test.each([
    [
      "a 401",
      { status: 401, message: `invalid x-api-key ${KEY}` },
      3,
      "provider_unavailable",
      /rejected the key in TEST_KEY \(HTTP 401\): invalid x-api-key \[key\]/,
    ],
    [
      "a 429",
      { status: 429, message: "Slow down" },
      3,
      "provider_unavailable",
      /limiting the rate of calls \(HTTP 429\): Slow down/,
    ],
    ["a cut stream", { ...DONE, cutAfter: 2 }, 3, "transport_error", /cut its stream short/],
  ])(
    "%s ends the task with its cause, keeps the edit, and leaves the checkout alone",
    async (_, failure, code, status, cause) => {
      const repo = cs.repository(FILES);
      const before = filesOf(repo, { withGit: true });
      const task = await run(repo, [write("/workspace/b.txt"), failure]);
      expect(task).toMatchObject({ code, status, message: expect.stringMatching(cause), files: [{ path: "b.txt" }] });
      expect(JSON.stringify(await cs.json(["show", task.id])) + (await cs.logs(task.id))).not.toContain(KEY);
      expect(filesOf(repo, { withGit: true })).toEqual(before);

      provider.script = () => DONE;
      expect(await cs.json(["revise", task.id, "-m", "Carry on"])).toMatchObject({
        waiting_for: "approval",
        files: [{ path: "b.txt" }],
      });
    },
  );

  test("a spent budget stops the agent at once", async () => {
    const costly = { ...write("/workspace/b.txt"), usage: { input_tokens: 0, output_tokens: 180_000 } };
    const task = await run(cs.repository(FILES), [costly, DONE], "--budget", "$1");
    expect(task).toMatchObject({ code: 4, status: "budget_exceeded", cost_usd: 0.9, files: [{ path: "b.txt" }] });
    expect(provider.calls).toHaveLength(1);
  });
});

test("a provider that cannot be reached is named, and costs nothing", async () => {
  expect(await run(cs.repository(FILES), [DONE], "--worker", "down")).toMatchObject({
    status: "provider_unavailable",
    message: expect.stringContaining("providers.down.base_url"),
    cost_usd: 0,
  });
});

test("a download that is not the pinned one is refused", async () => {
  await expect(
    downloadPackage("process-warning@6.0.0", "sha512-other", join(scratchFolder(), "download")),
  ).rejects.toThrow("is not the pinned package");
});

test("Claude Code's shell has the environment's programs and variables, and its packet says how to add a dependency", async () => {
  const setup = { run: "mkdir -p ~/.local/bin && ln -s /bin/echo ~/.local/bin/installed", env: { FLAVOUR: "plain" } };
  const repo = cs.repository({ "package.json": "{}", ".countersign.yaml": JSON.stringify({ setup }) });
  const task = await run(repo, [bash("installed $FLAVOUR >seen"), DONE], "--gate", "grep -qx plain seen");
  expect(task, task.message).toMatchObject({ waiting_for: "approval", attempt: 1 });
  expect(provider.calls[0].prompt).toContain("To add a dependency");
});
