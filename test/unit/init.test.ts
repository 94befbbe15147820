import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { init } from "../../cli/commands/init.js";
import { loadConfig } from "../../cli/config.js";
import { detectStacks } from "../../cli/init/stack.js";
import { ask } from "../../cli/terminal/prompt.js";
import { sha256 } from "../../proto/hash.js";
import { CLI, commitAll, writeFiles } from "../../scripts/lib/installation.mjs";
import { filesOf, read, scratchFolder } from "../support/files.js";

vi.mock("../../cli/terminal/prompt.js");
vi.mock("../../cli/output.js", async (original) => ({
  ...(await original()),
  isInteractive: ({ json }) => !json,
  tell: () => {},
}));

const KEY = "sk-dummy-0123456789";
const ALL = { agent: ["claude-code", "codex", "gemini"], hook: true };
const GIT = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
const SKILL = ".claude/skills/countersign-delegate/SKILL.md";
const MINE = {
  ".claude.json": '{"numStartups":3,"mcpServers":{"other":{"command":"x","env":{"TOKEN":"theirs"}}}}',
  ".claude/settings.json":
    '{\r\n\t"hooks": {\r\n\t\t"UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": "mine" }] }]\r\n\t}\r\n}\r\n',
  ".codex/config.toml": '# Mine\nmodel = "gpt-5.5" # why\n\n[mcp_servers.other]\ncommand = "x"',
  ".gemini/settings.json": '\ufeff// Mine\n{\n    /* dark */\n    "theme": "x" // why\n}',
};

let home, repo, bin;
const run = async (options = {}) => (await init({ yes: true, json: true, ...options })).document;
const actions = ({ files }) =>
  Object.fromEntries(files.map((file) => [file.path.replace(`${home}/`, ""), file.action]));
const edit = (path, change) => fs.writeFileSync(join(home, path), change(read(home, path)));
const state = () => [filesOf(home), fs.readdirSync(home, { recursive: true }).sort(), filesOf(repo)];
const enter = (folder) => vi.spyOn(process, "cwd").mockReturnValue(folder);
const answer = (...lines) => {
  vi.spyOn(console, "log").mockReturnValue();
  for (const line of lines) ask.mockResolvedValueOnce(line);
  return init({});
};

beforeEach(() => {
  [home, repo, bin] = [scratchFolder(), scratchFolder(), scratchFolder()];
  fs.symlinkSync(GIT, join(bin, "git"));
  fs.symlinkSync(CLI, join(bin, "countersign"));
  for (const name of Object.keys(process.env)) vi.stubEnv(name, undefined);
  for (const entry of Object.entries({ HOME: home, PATH: bin, ANTHROPIC_API_KEY: KEY })) vi.stubEnv(...entry);
  writeFiles(repo, { "package.json": '{"scripts":{"test":"node --test"}}' });
  enter(commitAll(repo));
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  ask.mockReset();
});

test("it sets up what it detects, runs no agent, names keys only, and lists only the first provider", async () => {
  vi.stubEnv("OPENAI_API_KEY", KEY);
  fs.writeFileSync(join(bin, "claude"), `#!/bin/sh\n: >${home}/ran`, { mode: 0o755 });
  fs.mkdirSync(join(home, ".codex"));
  const done = await run();
  expect(done).toMatchObject({
    detected: { agents: ["claude-code", "codex"], keys: ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], stacks: ["Node"] },
    providers: [{ name: "anthropic", host: "api.anthropic.com", routes: ["haiku", "opus"] }],
    smoke: "countersign doctor --run haiku",
  });
  expect(done.notes.join()).toMatch(/Not listed.*openai[^]*Commit \.countersign\.yaml/);
  expect(parse(read(repo, ".countersign.yaml"))).toEqual({ gates: ["npm test"] });
  expect(JSON.parse(read(home, ".claude.json")).mcpServers.countersign).toMatchObject({
    command: "countersign",
    args: ["mcp"],
  });
  expect(parseToml(read(home, ".codex/config.toml")).mcp_servers.countersign.env_vars).toEqual(
    expect.arrayContaining(["ANTHROPIC_API_KEY", "COUNTERSIGN_TOKEN", "COUNTERSIGN_HOME", "DOCKER_HOST"]),
  );
  expect(Object.keys(filesOf(home))).not.toContain("ran");
  for (const path of Object.keys(filesOf(home))) expect(read(home, path)).not.toContain(KEY);

  await run({ provider: ["anthropic", "openai"] });
  expect(Object.keys((await loadConfig()).config.routes)).toEqual(["haiku", "opus", "gpt-luna", "gpt"]);
  expect((await run()).changed).toBe(0);
});

test("the skill is in the Agent Skills format, and is packed", async () => {
  await run(ALL);
  const [, head, body] = read(home, SKILL).split(/^---$/m);
  expect(parse(head)).toEqual({ name: "countersign-delegate", description: expect.stringMatching(/^[^<>]{1,1024}$/) });
  expect(body.match(/^## /gm)).toHaveLength(5);
  expect(JSON.parse(read(join(CLI, "../../.."), "package.json")).files).toContain("skills");
});

test.each([
  ["no settings", {}],
  ["the user's own settings", MINE],
  ["empty files", Object.fromEntries(Object.keys(MINE).map((path) => [path, ""]))],
  [
    "empty entries",
    { ".claude.json": '{"mcpServers":{}}', ".claude/settings.json": '{"hooks":{"UserPromptSubmit":[ ]}}' },
  ],
])("with %s: a dry run and a second run change nothing, and removal restores every byte", async (_, files) => {
  writeFiles(home, files);
  const before = state();
  const planned = await run({ ...ALL, dryRun: true });
  expect(state()).toEqual(before);
  expect((await run(ALL)).files).toEqual(planned.files);
  const after = state();
  expect(parseJsonc(read(home, ".gemini/settings.json")).mcpServers.countersign.env.GEMINI_API_KEY).toBe(
    "$GEMINI_API_KEY",
  );
  expect(JSON.parse(read(home, ".claude/settings.json")).hooks.UserPromptSubmit[0].hooks[0].command).toBe(
    "countersign hook || exit 1",
  );
  expect(read(home, ".countersign/init.json")).not.toContain("theirs");
  expect(await run()).toMatchObject({ changed: 0 });
  expect(state()).toEqual(after);
  await run({ remove: true });
  expect(state()).toEqual(before);
});

test("removal keeps later edits, even in a file that was laid out anew", async () => {
  writeFiles(home, MINE);
  await run(ALL);
  const rewrite = (change) => (text) => JSON.stringify(change(JSON.parse(text)), null, 1);
  edit(
    ".claude.json",
    rewrite(({ mcpServers: { countersign, other } }) => ({ n: 4, mcpServers: { other, countersign } })),
  );
  edit(
    ".claude/settings.json",
    rewrite((settings) => ({ ...settings, model: "opus" })),
  );
  edit(".codex/config.toml", (text) => `${text.replace("= 600", "=600")}# Later\n[tui]\nx = 1\n`);
  edit(".gemini/settings.json", (text) => text.replace('"command": ', '"command":').replace('"x"', '"y"'));
  edit(SKILL, (text) => `${text}Mine.\n`);
  edit(".countersign/config.yaml", (text) => `${text}mode: max\n`);
  expect(actions(await run(ALL))).toMatchObject({
    [SKILL]: "keep",
    ".countersign/config.yaml": "keep",
    ".claude.json": "unchanged",
  });

  await run({ remove: true });
  expect(JSON.parse(read(home, ".claude.json"))).toEqual({
    n: 4,
    mcpServers: JSON.parse(MINE[".claude.json"]).mcpServers,
  });
  expect(JSON.parse(read(home, ".claude/settings.json"))).toEqual({
    ...JSON.parse(MINE[".claude/settings.json"]),
    model: "opus",
  });
  expect(read(home, ".codex/config.toml")).toBe(`${MINE[".codex/config.toml"]}\n\n# Later\n[tui]\nx = 1\n`);
  expect(read(home, ".gemini/settings.json")).toBe(MINE[".gemini/settings.json"].replace('"x"', '"y"'));
  expect(read(home, SKILL)).toMatch(/Mine\.\n$/);
  expect((await loadConfig()).config.mode).toBe("max");
});

test("it upgrades what it wrote, and never an entry or a file that is the user's", async () => {
  const own = '{"mcpServers":{"countersign":{"command":"mine"}}}';
  writeFiles(home, { ...MINE, ".claude.json": own });
  writeFiles(repo, { ".countersign.yaml": "gates: [make] # mine\n" });
  await run(ALL);
  // As an earlier release would have left it.
  edit(".countersign/init.json", (text) => text.replaceAll(sha256(JSON.stringify(read(home, SKILL))), sha256('"old"')));
  edit(SKILL, () => "old");
  fs.rmSync(join(bin, "countersign"));
  expect(actions(await run({ gate: ["true"] }))).toMatchObject({
    [SKILL]: "update",
    ".codex/config.toml": "update",
    ".claude/settings.json": "update",
    ".claude.json": "keep",
  });
  expect(parseToml(read(home, ".codex/config.toml")).mcp_servers.countersign.args).toEqual([CLI, "mcp"]);
  await run({ hook: false });
  expect(read(home, ".claude/settings.json")).toBe(MINE[".claude/settings.json"]);
  await run({ remove: true });
  expect([read(home, ".claude.json"), read(home, ".codex/config.toml")]).toEqual([own, MINE[".codex/config.toml"]]);
  expect(read(repo, ".countersign.yaml")).toBe("gates: [make] # mine\n");
});

test.each([
  [".claude.json", '{\n"a": 1\n"b": 2}', "line 3 is not JSON: comma expected"],
  [".claude.json", "[]", "does not hold a JSON object"],
  [".claude.json", '{"mcpServers":{},"mcpServers":{}}', "given twice"],
  [".claude/settings.json", '{"hooks":{"UserPromptSubmit":{}}}', "hooks.UserPromptSubmit is not a list"],
  [".gemini/settings.json", Buffer.from("\ufeff{}", "utf16le"), "not UTF-8"],
  [".codex/config.toml", 'a = 1\nkey = "secret', "line 2 is not TOML"],
  [".codex/config.toml", 'mcp_servers = { a = { command = "x" } }', "written inline"],
  [".countersign/config.yaml", "routs: {}", "line 1"],
  [".countersign/init.json", '{"version":2}', "later release"],
])("a broken %s is named, and nothing is written: %#", async (path, content, cause) => {
  writeFiles(home, { [path]: content });
  const before = state();
  const { status, message } = await run(ALL).catch((error) => error);
  expect([status, message]).toEqual(["needs_context", expect.stringMatching(`${path}.*${cause}`)]);
  expect(message).not.toContain("secret");
  expect(state()).toEqual(before);
});

test.each([false, true])("a write that fails rolls every file back (removing: %s)", async (remove) => {
  writeFiles(home, MINE);
  if (remove) await run(ALL);
  const [before, rename] = [state(), fs.renameSync];
  vi.spyOn(fs, "renameSync").mockImplementation((from, to) => {
    if (to.endsWith(".gemini/settings.json")) throw new Error("no space left");
    rename(from, to);
  });
  await expect(run(remove ? { remove } : ALL)).rejects.toThrow(/no space left\. Every file is as it was/);
  expect(state()).toEqual(before);
});

test("links stay links, modes are kept, and the agents' own variables are followed", async () => {
  writeFiles(home, { "dotfiles/codex.toml": "# Mine\n", "codex/x": "", "claude/x": "" });
  fs.chmodSync(join(home, "dotfiles/codex.toml"), 0o640);
  fs.symlinkSync("../dotfiles/codex.toml", join(home, "codex/config.toml"));
  vi.stubEnv("CODEX_HOME", join(home, "codex"));
  vi.stubEnv("CLAUDE_CONFIG_DIR", join(home, "claude"));
  const before = state();
  expect(actions(await run())).toMatchObject({
    "claude/.claude.json": "create",
    "claude/skills/countersign-delegate/SKILL.md": "create",
  });
  expect(read(home, "dotfiles/codex.toml")).toContain("[mcp_servers.countersign]");
  await run({ remove: true });
  expect(state()).toEqual(before);
  expect(fs.statSync(join(home, "dotfiles/codex.toml")).mode & 0o777).toBe(0o640);
});

test("a committed settings file gets no path of this user's", async () => {
  writeFiles(repo, { "codex/config.toml": "" });
  commitAll(repo);
  vi.stubEnv("CODEX_HOME", join(repo, "codex"));
  fs.rmSync(join(bin, "countersign"));
  await run(ALL);
  expect(read(repo, "codex/config.toml")).toMatch(/^[^/]*command = "countersign"[^/]*$/);
  expect(read(home, ".claude.json")).toContain(CLI);
});

test("a second repository gets only its gates, and removal leaves a policy that was committed", async () => {
  await run(ALL);
  commitAll(repo);
  const second = scratchFolder();
  writeFiles(second, { "go.mod": "module x\n", "sub/a": "" });
  enter(join(commitAll(second), "sub"));
  expect(await run()).toMatchObject({
    changed: 1,
    notes: expect.arrayContaining([expect.stringContaining("no Go toolchain")]),
  });
  expect(parse(read(second, ".countersign.yaml"))).toEqual({ gates: ["go vet ./...", "go test ./..."] });
  expect((await run({ remove: true })).notes).toEqual([expect.stringContaining("is committed")]);
  expect([repo, second].map((root) => fs.existsSync(join(root, ".countersign.yaml")))).toEqual([true, false]);
});

test("with no repository, key or agent it says what to do, and with a team's server it lists no provider", async () => {
  vi.stubEnv("ANTHROPIC_API_KEY", undefined);
  enter(home);
  expect((await run()).notes.join()).toMatch(/No provider.*no git repository.*No agent/);
  expect(fs.readdirSync(home)).toEqual([]);
  await expect(init({ json: true })).rejects.toThrow("countersign init --yes");
  await expect(run({ agent: ["cursor"] })).rejects.toThrow("--agent takes any of claude-code, codex, gemini");

  vi.stubEnv("ANTHROPIC_API_KEY", KEY);
  vi.stubEnv("COUNTERSIGN_URL", "http://127.0.0.1:1");
  expect(Object.keys(actions(await run({ agent: ["codex"] })))).toEqual([
    ".codex/config.toml",
    ".agents/skills/countersign-delegate/SKILL.md",
  ]);
});

describe("on a terminal", () => {
  test("a pasted key goes from a hidden prompt to a private file, and is not asked for again", async () => {
    const { text, document } = await answer(
      "openai",
      "OPENAI_API_KEY=x",
      "sk-pasted",
      "n",
      "make check",
      "",
      "codex",
      "",
    );
    expect(ask.mock.calls[2]).toEqual([expect.stringContaining("Paste the key"), { hidden: true }]);
    const { key_file } = (await loadConfig()).config.providers.openai;
    expect([fs.readFileSync(key_file, "utf8"), fs.statSync(key_file).mode & 0o777]).toEqual(["sk-pasted\n", 0o600]);
    expect(JSON.stringify([text, document, read(home, ".countersign/init.json")])).not.toContain("sk-pasted");
    expect(document.gates).toEqual(["make check"]);
    expect((await answer("", "", "")).document.changed).toBe(0);
    await run({ remove: true });
    expect(fs.readdirSync(home)).toEqual([]);
  });

  test("no key is pasted into a repository, and saying no writes nothing", async () => {
    vi.stubEnv("COUNTERSIGN_HOME", join(repo, "home"));
    const before = state();
    await expect(answer("openai", "", "", "n")).rejects.toMatchObject({ status: "cancelled" });
    expect(ask.mock.calls.join()).not.toContain("Paste");
    expect(state()).toEqual(before);
  });
});

const scripts = (all, rest = {}) => ({ "package.json": JSON.stringify({ scripts: all, ...rest }) });

test.each([
  [scripts({ test: 'echo "Error: no test specified" && exit 1' }), []],
  [
    { ...scripts({ test: "vitest", lint: "eslint --fix .", typecheck: "tsc" }), "pnpm-lock.yaml": "" },
    ["pnpm test", "pnpm run typecheck"],
  ],
  [
    scripts({ test: "jest --watchAll=false", lint: "eslint ." }, { packageManager: "yarn@4.0.0" }),
    ["yarn test", "yarn run lint"],
  ],
  [{ "package.json": "{", Makefile: "check: all\n" }, ["make check"]],
  [{ "requirements-dev.txt": "pytest==8\n", "Cargo.toml": "", Makefile: "test:\n" }, ["pytest", "cargo test"]],
  [{ "pyproject.toml": "", Makefile: "test := 1\n" }, []],
])("likely gates: %j", (files, gates) => {
  const root = scratchFolder();
  writeFiles(root, files);
  expect(detectStacks(root).flatMap((stack) => stack.gates)).toEqual(gates);
});

test.each(["Fix it", "@package.json explain", "@src/a.ts explain", "@bob said so", "@haiku", null])(
  "the hook lets %j through, and starts no server",
  (prompt) => {
    const input = prompt === null ? "not JSON" : JSON.stringify({ prompt, cwd: repo });
    expect(execFileSync(process.execPath, [CLI, "hook"], { input, env: { HOME: home }, encoding: "utf8" })).toBe("");
    expect(fs.readdirSync(home)).toEqual([]);
  },
);

describe("a later init", () => {
  test("in another repository keeps the configuration and the agents that were chosen", async () => {
    fs.mkdirSync(join(home, ".codex"));
    await run({ agent: ["claude-code"], provider: ["openai"], config: join(home, "mine.yaml") });
    enter(commitAll(scratchFolder()));
    const again = await run();
    expect(again).toMatchObject({ agents: ["claude-code"], providers: [{ name: "openai" }] });
    expect(actions(again)).toMatchObject({ ".claude.json": "unchanged", "mine.yaml": "unchanged" });
  });

  test("keeps what Codex saved under the entry, and still upgrades and removes it", async () => {
    writeFiles(home, MINE);
    await run({ agent: ["codex"] });
    edit(".codex/config.toml", (text) => `${text}[mcp_servers.countersign.tools.read]\napproval_mode = "approve"\n`);
    expect((await run()).changed).toBe(0);
    await run({ config: join(home, "other.yaml") });
    expect(parseToml(read(home, ".codex/config.toml")).mcp_servers.countersign).toMatchObject({
      args: expect.arrayContaining(["--config"]),
      tools: { read: { approval_mode: "approve" } },
    });
    await run({ remove: true });
    expect(read(home, ".codex/config.toml").trim()).toBe(MINE[".codex/config.toml"]);
  });
});

test("it lists no provider only where none would be used, and writes no password into a repository", async () => {
  await expect(run({ provider: ["none"] })).rejects.toThrow("tasks would go to anthropic");
  vi.stubEnv("ANTHROPIC_BASE_URL", "http://user:dummy@127.0.0.1:1");
  await expect(run({ config: join(repo, "cs.yaml") })).rejects.toThrow("holds a password");
});
