import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { release } from "node:os";
import { delimiter } from "node:path";
import { split } from "shlex";
import { variable } from "../home.js";
import { relay } from "./relay.js";

/** A program that has not failed by then is taken to be the browser itself. */
const LAUNCH_MS = 2000;

const POWERSHELL = ["powershell.exe", "-NoProfile", "-Command", "Start-Process ([Console]::In.ReadLine())"];

/**
 * False where there is no browser. Other users can read a program's arguments, so a `secret` URL is in none, but for
 * those of BROWSER, which may open it on another machine.
 */
export async function openBrowser({ href }: URL, { secret = false } = {}): Promise<boolean> {
  const chosen = variable("BROWSER");
  if (chosen !== undefined) {
    for (const command of chosen.split(delimiter)) if (await launch(commandFor(command, href))) return true;
    return false;
  }
  const { platform } = process;
  // Over SSH these would open it on a screen that the user is not at.
  if (variable("SSH_CONNECTION") === undefined) {
    if (platform === "darwin") return launch(["osascript", "-"], `open location ${JSON.stringify(href)}`);
    if ((platform === "win32" || /microsoft/i.test(release())) && (await launch(POWERSHELL, href))) return true;
  }
  if ((variable("DISPLAY") ?? variable("WAYLAND_DISPLAY")) === undefined) return false;
  const onDesktop = (url: string): Promise<boolean> => launch(["xdg-open", url]);
  return secret && platform === "linux" ? relay(href, onDesktop) : onDesktop(href);
}

/** A program's path, or a command line in which %s may stand for the URL. */
function commandFor(command: string, url: string): string[] {
  try {
    const words = existsSync(command) ? [command] : split(command);
    if (words.length === 0) return [];
    return command.includes("%s") ? words.map((word) => word.replaceAll("%s", () => url)) : [...words, url];
  } catch {
    // It has an open quote, and so fails as a missing program does.
    return [];
  }
}

async function launch([program, ...args]: string[], input?: string): Promise<boolean> {
  if (!program) return false;
  const detached = input === undefined;
  const child = spawn(program, args, { detached, stdio: [detached ? "ignore" : "pipe", "ignore", "ignore"] });
  child.stdin?.on("error", () => undefined).end(`${input ?? ""}\n`);
  const signal = AbortSignal.timeout(LAUNCH_MS);
  try {
    return (await once(child, "exit", { signal }))[0] === 0;
  } catch {
    return signal.aborted;
  } finally {
    child.unref();
  }
}
