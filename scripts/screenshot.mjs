// Makes docs/images/task.png: the demo's task, done by the real Claude Code in a real container, on a scripted provider.
import { cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { launchBrowser, ticketFor } from "./lib/browser.mjs";
import { commitAll, Installation } from "./lib/installation.mjs";
import { approve, startProvider } from "./lib/scripted-provider.mjs";

const IMAGES = join(import.meta.dirname, "../docs/images");
const file_path = "/workspace/src/date.js";
const edit = (old_string, new_string) => [
  { tool: "Read", input: { file_path } },
  { tool: "Edit", input: { file_path, old_string, new_string } },
];
const FIRST = [
  ...edit(
    "  return DAYS[month - 1];",
    "  const leap = year % 4 === 0;\n  return month === 2 && leap ? 29 : DAYS[month - 1];",
  ),
  { text: "February now has 29 days every fourth year." },
];
const SECOND = [
  ...edit("year % 4 === 0;", "year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);"),
  { tool: "Bash", input: { command: "npm test" } },
  { text: "February has 29 days in a leap year, and a century is one only if it divides by 400." },
];

const provider = await startProvider(({ checkpoint, prompt, turn }) =>
  checkpoint
    ? approve("The goal is clear, and the gate tests it.")
    : (prompt.includes("29 !== 28") ? SECOND : FIRST)[turn],
);
const installation = new Installation({ env: { ANTHROPIC_API_KEY: "dummy", ANTHROPIC_BASE_URL: provider.url } });
let browser;
try {
  const cwd = join(installation.folder, "calendar");
  cpSync(join(import.meta.dirname, "demo/sample"), cwd, { recursive: true });
  commitAll(cwd);
  const goal = "Give February 29 days in a leap year";
  const task = await installation.json(["run", goal, "--allow", "src/", "--budget", "2"], { cwd });
  if (task.waiting_for !== "approval") throw new Error(task.message);

  browser = await launchBrowser();
  const page = await browser.newPage({ viewport: { width: 1280, height: 764 }, deviceScaleFactor: 1.5 });
  await page.goto(await ticketFor(installation, `/tasks/${task.id}`));
  await page.locator(".hljs-keyword").first().waitFor();
  mkdirSync(IMAGES, { recursive: true });
  await page.screenshot({ path: join(IMAGES, "task.png") });
} finally {
  await browser?.close();
  provider.close();
  await installation.remove();
}
