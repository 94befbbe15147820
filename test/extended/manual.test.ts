// Types the manual's first commands into a shell, with the real Claude Code and a scripted provider.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { quote } from "shlex";
import { expect, inject, onTestFinished, test } from "vitest";
import { CLI, commitAll, git, Installation } from "../../scripts/lib/installation.mjs";
import { startProvider, textOf } from "../../scripts/lib/scripted-provider.mjs";
import { readManual, ROOT } from "../../scripts/docs/manual.mjs";
import { unpack } from "../support/agent-files.js";
import { exposeIn } from "../support/namespaces.js";

const LEAP = "month === 2 \\&\\& year % 4 === 0 \\&\\& (year % 100 !== 0 || year % 400 === 0)";
const FIX = [
  { tool: "Bash", input: { command: `sed -i 's/return /return ${LEAP} ? 29 : /' src/date.js` } },
  { text: "February now has 29 days in a leap year." },
];

const SLUGIFY = `export const slugify = (text) => text.toLowerCase().replace(/\\W+/g, "-");\n`;
const SLUGIFY_TEST = `import assert from "node:assert/strict";
import { slugify } from "../src/slugify.js";
assert.equal(slugify("Leap Day"), "leap-day");\n`;
const ADD = [
  { tool: "Write", input: { file_path: "/workspace/src/slugify.js", content: SLUGIFY } },
  { tool: "Write", input: { file_path: "/workspace/test/slugify.test.js", content: SLUGIFY_TEST } },
  { text: "It is written." },
];
const CALLER = "claude-opus-4-8";

/** The reader's own model. It takes the step that each reply names, and ends by repeating the last. */
function delegate({ body, model }) {
  const use = (name, input) => ({ tool: `mcp__countersign__${name}`, input });
  const replies = body.messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
  if (replies.length === 0) return use("delegate", { model, goal: "Add a slugify function, with tests" });
  const last = textOf(replies.at(-1));
  const [id, binding, next] = [
    /Task (\w+):/.exec(textOf(replies[0])),
    /^Binding: (\w+)/m.exec(last),
    /^Next: (wait|read|apply)\b/m.exec(last),
  ].map((match) => match?.[1]);
  if (binding) return use("verdict", { model, id, decision: "approve", binding });
  return next && replies.length < 12 ? use(next, next === "wait" ? { ids: [id] } : { id }) : { text: last };
}

function reply(call) {
  if (call.model === CALLER) return delegate(call);
  if (call.prompt.includes('the one word "ready"')) return { text: "ready" };
  return (call.prompt.includes("slugify") ? ADD : FIX)[call.turn];
}

/** A prefix that puts a command in a network with only loopback, where `url` answers. */
async function networkWith(url) {
  const isRoot = process.getuid() === 0;
  const script = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && echo up && exec cat";
  const holder = spawn("unshare", [...(isRoot ? [] : ["--map-root-user"]), "--net", "sh", "-c", script], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void holder.stdin.end());
  await once(holder.stdout, "readable");
  const prefix = [
    "nsenter",
    `--target=${holder.pid}`,
    "--net",
    ...(isRoot ? [] : ["--user", "--preserve-credentials"]),
  ];
  const door = await exposeIn(prefix, Number(new URL(url).port), "127.0.0.1");
  onTestFinished(() => void door.close());
  return prefix;
}

/**
 * Runs each block of the page that uses the CLI, in a repository whose test is red. Installing is left out. With
 * `hasAgent` the reader has Claude Code too. That runs outside any sandbox, so all is then kept off the network.
 */
async function follow(path, { hasAgent = false } = {}) {
  const provider = await startProvider(reply);
  const prefix = hasAgent ? await networkWith(provider.url) : [];
  const user = new Installation({
    env: { ANTHROPIC_BASE_URL: provider.url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
  });
  user.prefix = prefix;
  onTestFinished(async () => {
    provider.close();
    await user.remove();
  });
  cpSync(inject("emptyDatabase"), join(user.home, "database"), { recursive: true });
  const [bin, cwd] = [join(user.folder, "bin"), join(user.folder, "calendar")];
  mkdirSync(bin);
  writeFileSync(join(bin, "countersign"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
  if (hasAgent) symlinkSync(join(await unpack("claude-code", user.folder), "claude"), join(bin, "claude"));
  writeFileSync(join(user.folder, ".gitconfig"), "[user]\nname = Sample\nemail = sample@example.invalid\n");
  cpSync(join(ROOT, "scripts/demo/sample"), cwd, { recursive: true });
  rmSync(join(cwd, ".countersign.yaml"));
  commitAll(cwd);

  const env = { ...user.env, PATH: `${bin}:${user.env.PATH}` };
  const [program, ...args] = [...prefix, "bash", "-ec"];
  const shell = (source) => promisify(execFile)(program, [...args, source], { cwd, env });
  await expect(shell("node --test")).rejects.toThrow();

  const { blocks, quotes } = readManual().find((page) => page.path === path);
  const lines = blocks
    .filter(({ language, source }) => language === "sh" && /^countersign /m.test(source))
    .flatMap(({ source }) => source.trim().split("\n"));
  const exported = lines.filter((line) => line.startsWith("export "));
  let screen = "";
  for (const line of lines) {
    // As a reader would, from what was printed.
    const [, id, hash] = /countersign approve (\w+) --binding (\w+)/.exec(screen) ?? [];
    const typed = line.replace(/\bID\b/, id).replace(/\bHASH\b/, hash);
    const { stdout, stderr } = await shell([...exported, typed].join("\n")).catch((error) => {
      throw new Error(`${path}: ${typed}\n${error.stdout}${error.stderr}`);
    });
    screen += stderr + stdout;
  }
  await shell("node --test");
  // The flag stands for the reader's yes to each tool.
  const say = (words) =>
    shell(
      [...exported, `claude -p ${quote(words)} --model ${CALLER} --allowedTools mcp__countersign </dev/null`].join(
        "\n",
      ),
    );
  return { cwd, screen, folder: user.folder, provider, quotes, say, shell };
}

test("the README's commands mend a failing test", async () => {
  const { cwd, screen } = await follow("README.md");
  expect(screen).toContain("+  return month === 2");
  expect(git(cwd, "status", "--short")).toBe(" M src/date.js");
});

test("Getting started makes a commit that its receipt covers, and has an agent delegate the next change @slow", async () => {
  const { cwd, folder, provider, quotes, say, shell } = await follow("docs/start.md", { hasAgent: true });
  expect(git(cwd, "show", "HEAD:.countersign.yaml")).toContain("npm test");
  const { payload } = JSON.parse(readFileSync(join(folder, "receipt.json"), "utf8"));
  const { subject } = JSON.parse(Buffer.from(payload, "base64").toString());
  expect(subject[0].digest.gitTree).toBe(git(cwd, "rev-parse", "HEAD^{tree}"));

  expect(quotes).toEqual([expect.stringContaining("slugify")]);
  const { stdout } = await say(quotes[0]);
  const told = provider.calls.filter(({ model }) => model === CALLER).at(-1).raw;
  for (const words of [quotes[0], "countersign-delegate", "`npm test` passed", "+export const slugify"]) {
    expect(told).toContain(words);
  }
  expect(stdout).toMatch(/applied.*\$\d/s);
  expect(git(cwd, "status", "--short")).toBe("?? src/slugify.js\n?? test/slugify.test.js");
  await shell("node --test");
});
