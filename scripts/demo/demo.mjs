// Takes the sample repository through the whole path, with the real Claude Code binary in a real container.
import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, styleText } from "node:util";
import { join as quote } from "shlex";
import { commitAll, git, Installation } from "../lib/installation.mjs";
import { startProvider } from "../lib/scripted-provider.mjs";

// npm keeps a flag for itself unless it follows `--`, and passes it on as a variable.
const live =
  parseArgs({ options: { live: { type: "boolean" } } }).values.live ?? process.env.npm_config_live === "true";
if (live && !process.env.ANTHROPIC_API_KEY) {
  console.error("--live needs your key in ANTHROPIC_API_KEY.");
  process.exit(2);
}

const FILE = "/workspace/src/date.js";
const READ = { tool: "Read", input: { file_path: FILE } };
const edit = (old_string, new_string) => ({ tool: "Edit", input: { file_path: FILE, old_string, new_string } });
const FIRST_ATTEMPT = [
  READ,
  edit(
    "  return DAYS[month - 1];",
    "  const leap = year % 4 === 0;\n  return month === 2 && leap ? 29 : DAYS[month - 1];",
  ),
  { text: "February now has 29 days every fourth year. All tests pass." },
];
const SECOND_ATTEMPT = [
  READ,
  edit("year % 4 === 0;", "year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);"),
  { tool: "Bash", input: { command: "npm test" } },
  { text: "Centuries are now leap years only when they divide by 400." },
];

// The script fixes its mistake only once the red gate's output has reached it.
const provider = live
  ? undefined
  : await startProvider(({ prompt, turn }) => (prompt.includes("29 !== 28") ? SECOND_ATTEMPT : FIRST_ATTEMPT)[turn]);
const { ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, NODE_EXTRA_CA_CERTS } = process.env;
const env = live
  ? { ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, NODE_EXTRA_CA_CERTS }
  : { ANTHROPIC_API_KEY: "dummy", ANTHROPIC_BASE_URL: provider.url };
const installation = new Installation({ env: { ...env, TERM: process.env.TERM } });
const cwd = join(installation.folder, "calendar");

function show(command) {
  console.log(`\n${process.stdout.isTTY ? styleText("bold", `$ ${command}`) : `$ ${command}`}`);
}

async function countersign(...args) {
  show(`countersign ${quote(args)}`);
  const child = installation.spawn(args, { cwd, stdio: ["ignore", "inherit", "inherit"] });
  const code = await new Promise((resolve) => child.on("close", resolve));
  if (code !== 0) throw new Error(`countersign ${args[0]} exited with ${code}`);
}

function testsPass() {
  show("npm test");
  const passed = spawnSync("npm", ["test"], { cwd, env: installation.env }).status === 0;
  console.log(passed ? "The tests pass." : "The tests fail.");
  return passed;
}

// Ctrl-C ends the running command, and the clean-up below still runs.
process.on("SIGINT", () => {});
try {
  console.log(
    live
      ? "This demo calls a real model with your key, and spends at most $1."
      : "This demo uses a scripted provider: no model is called, and the cost shown is for made-up token counts.\n" +
          "Claude Code, the containers and the gates are real. To use your own key: npm run demo -- --live",
  );
  cpSync(join(import.meta.dirname, "sample"), cwd, { recursive: true });
  commitAll(cwd);
  if (testsPass()) throw new Error("the sample's tests should start red");

  await countersign("run", "Fix the failing date test", "--allow", "src/**", "--gate", "npm test", "--budget", "1");
  const [{ id, binding }] = (await installation.json(["list"])).tasks;
  await countersign("diff", id.slice(0, 4));
  await countersign("approve", id.slice(0, 4), "--binding", binding);
  await countersign("apply", id.slice(0, 4));
  show("git status --short");
  console.log(git(cwd, "status", "--short"));
  if (!testsPass()) throw new Error("the applied change should make the tests pass");
} catch (error) {
  console.error(`\nThe demo failed: ${error.message}.`);
  process.exitCode = 1;
} finally {
  provider?.close();
  await installation.remove();
}
