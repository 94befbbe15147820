// A 10,000-line diff in the console, beside a 100-line one in the same run. It can be run alone.
import { launchBrowser, ticketFor } from "../../scripts/lib/browser.mjs";
import { Installation } from "../../scripts/lib/installation.mjs";
import { median } from "./median.mjs";

const SIZES = [100, 10_000];
const ROUNDS = 5;
/** The most that each may take with 100 times the lines, as a multiple. */
const TARGETS = { paint: 3, block: 3, comment: 3 };
const LABELS = { paint: "first usable paint", block: "longest block while scrolling", comment: "adding a comment" };
/** A browser calls no shorter task long, so a block counts as at least this. */
const LONG_TASK_MS = 50;

const WRITE = `seq "$(sed -n 's/^Lines: //p' | head -n 1)" |
  sed 's/.*/export const price& = (amount) => Math.round(amount * &) + " cents"; \\/\\/ rule &/' >prices.js`;

/** Runs in the page, from its start: to the end of the diff a screen at a time, and then a comment on the last line. */
async function useDiff(lines) {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const until = async (find) => {
    while (!find()) await painted();
    await painted();
    return find();
  };
  const query = (selector) => () => document.querySelector(selector);

  await until(() => query(".line.added")() && query(".bar .primary:enabled")());
  const paint = performance.now();
  await until(query(".hljs-keyword"));

  let block = 0;
  const observer = new PerformanceObserver((list) => {
    block = Math.max(block, ...list.getEntries().map(({ duration }) => duration));
  });
  observer.observe({ type: "longtask" });
  while (scrollY + innerHeight < document.documentElement.scrollHeight - 1) {
    scrollBy(0, innerHeight);
    await painted();
  }
  const last = await until(query(`[aria-label="Comment on prices.js:${lines}"]`));
  observer.disconnect();

  const started = performance.now();
  last.click();
  const area = await until(query(".comment textarea"));
  area.value = "Round down";
  area.form.requestSubmit();
  await until(query(".comment .prose"));
  return { paint, block, comment: performance.now() - started };
}

/** Prints the figures, and sets the exit code if one misses its target. */
export async function measureConsole() {
  const installation = new Installation({
    config: { routes: { writer: { agent: "command", command: ["sh", "-ec", WRITE] } }, default_worker: "writer" },
  });
  let browser;
  try {
    const cwd = installation.repository({ "README.md": "A shop\n" });
    const samples = [];
    for (const lines of SIZES) {
      const task = await installation.json(["run", `Add prices\nLines: ${lines}`, "--gate", "true"], { cwd });
      if (task.files?.[0]?.added !== lines) throw new Error(`The task did not write ${lines} lines: ${task.message}`);
      samples.push({ lines, id: task.id, rounds: [] });
    }

    browser = await launchBrowser();
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
    const first = await context.newPage();
    await first.goto(await ticketFor(installation, `/tasks/${samples[0].id}`));
    await first.locator(".hljs-keyword").first().waitFor();
    await first.close();
    for (let round = 0; round < ROUNDS; round++) {
      for (const { lines, id, rounds } of samples) {
        const page = await context.newPage();
        await page.addInitScript(`window.measured = (${useDiff})(${lines})`);
        await page.goto(`${installation.server().url}/tasks/${id}`);
        const figures = await page.evaluate("measured");
        rounds.push({ ...figures, block: Math.max(figures.block, LONG_TASK_MS) });
        await page.close();
      }
    }

    for (const [name, target] of Object.entries(TARGETS)) {
      const [small, large] = samples.map(({ rounds }) => median(rounds.map((each) => each[name])));
      console.log(
        `Console, ${LABELS[name]}: ${small.toFixed(0)} ms at 100 lines, ${large.toFixed(0)} ms at 10,000: ${(large / small).toFixed(2)} times (at most ${target}).`,
      );
      if (large / small <= target) continue;
      console.error(`The console misses its target for ${LABELS[name]}.`);
      process.exitCode = 1;
    }
  } finally {
    await browser?.close();
    await installation.remove();
  }
}

if (process.argv[1] === import.meta.filename) await measureConsole();
