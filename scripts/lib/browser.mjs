// The system's Chromium, for the console's tests, benchmark and screenshot.
import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launchBrowser() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH.\nNext: scripts/setup --extended");
  return chromium.launch({ executablePath, env: { PATH: process.env.PATH } });
}

/** A link that signs a browser in at `path`, as `countersign open` makes one. By default, as the installation's owner. */
export async function ticketFor(installation, path, token) {
  const bearer = token ?? readFileSync(join(installation.home, "token"), "utf8").trim();
  const headers = { authorization: `Bearer ${bearer}` };
  const reply = await (await fetch(`${installation.server().url}/v1/tickets`, { method: "POST", headers })).json();
  if (!reply.url) throw new Error(reply.message);
  return reply.url.replace("/#", `${path}#`);
}
