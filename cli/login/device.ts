import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isPassing, type Client } from "../../proto/client.js";
import { LoginResult, LoginStarted } from "../../proto/login.js";
import { Failure } from "../../proto/status.js";
import { tell } from "../output.js";
import { openBrowser } from "./browser.js";

const POLL_MS = 1000;

/** Returns a token. Nothing calls back to this machine, so the browser can be anywhere. */
export async function loginByBrowser(client: Client): Promise<string> {
  const host = hostname().slice(0, 100) || "a terminal";
  const { code, url, secret, expires_in_seconds } = await client.post("/logins", { host }, LoginStarted);
  tell(`In a browser on any machine, open ${url} and type the code ${code}`);
  const deadline = Date.now() + expires_in_seconds * 1000;
  await openBrowser(new URL(url));
  tell("Waiting for that. Ctrl-C gives up.");
  let fault = "";
  while (Date.now() < deadline) {
    await sleep(POLL_MS);
    try {
      const { token } = await client.post("/logins/token", { secret }, LoginResult);
      if (token !== null) return token;
      fault = "";
    } catch (error) {
      if (!isPassing(error)) throw error;
      fault = ` ${error.message}`;
    }
  }
  throw new Failure("timeout", `The code was not confirmed in time.${fault}\nNext: run countersign login again`);
}
