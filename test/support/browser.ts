// A page of the console that notes whatever it should never do.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect } from "vitest";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** Adds to `faults` each script error, dialog, breach of the content security policy and request beyond `origins`. */
export async function watchedPage(browser, origins, faults) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, reducedMotion: "reduce" });
  context.setDefaultTimeout(90_000);
  await context.exposeFunction("noteFault", (fault) => faults.push(fault));
  await context.addInitScript(`addEventListener("securitypolicyviolation", (event) =>
    noteFault("CSP: " + event.violatedDirective + " " + event.blockedURI))`);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(`Error: ${error.stack}`));
  page.on("dialog", (dialog) => faults.push(`Dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => {
    if (!origins.includes(new URL(request.url()).origin)) faults.push(`Request: ${request.url()}`);
  });
  return page;
}

/** axe in both themes, and then a phone's width. */
export async function expectUsable(page) {
  const where = page.url();
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(AXE);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    // Only colours differ between the themes. To preload, axe would fetch the style sheet itself.
    const options = {
      preload: false,
      resultTypes: ["violations"],
      ...(colorScheme === "dark" && { runOnly: ["color-contrast", "link-in-text-block"] }),
    };
    const { violations } = await page.evaluate(`axe.run(${JSON.stringify(options)})`);
    const serious = violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
    expect(serious, `${where} in ${colorScheme}`).toEqual([]);
  }
  const size = page.viewportSize();
  await page.setViewportSize({ width: 375, height: 700 });
  await expect
    .poll(() => page.evaluate("document.documentElement.scrollWidth"), { message: where, timeout: 10_000 })
    .toBeLessThanOrEqual(375);
  await page.setViewportSize(size);
}
