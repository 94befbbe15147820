import { setTimeout as sleep } from "node:timers/promises";
import type { SandboxLimits } from "../proto/sandbox-limits.js";
import { Stop, type Sandbox } from "./sandbox/sandbox.js";

// The kernel only refuses a fork. A worker that goes on trying would spin until its time ran out.

const POLL_MS = 2000;
/** A burst of processes, such as a parallel build's, is let through. */
const FULL_READINGS = 3;
/** The program that was refused may have ended, and left its own place free. */
const SLACK = 4;

/** Why the worker can go no further, if its sandbox has no room for another program. */
export async function outOfProcesses(sandbox: Sandbox, { processes }: SandboxLimits): Promise<Stop | undefined> {
  const running = (await sandbox.countProcesses?.().catch(() => 0)) ?? 0;
  if (running < processes - SLACK) return undefined;
  return new Stop(
    "limit_exceeded",
    `The worker reached its limit of ${String(processes)} processes (sandbox.processes).`,
  );
}

/** Aborts `stop` if the sandbox stays full. Ends when that aborts. */
export async function watchProcesses(sandbox: Sandbox, limits: SandboxLimits, stop: AbortController): Promise<void> {
  for (let full = 0; await sleep(POLL_MS, true, { signal: stop.signal }).catch(() => false);) {
    const reason = await outOfProcesses(sandbox, limits);
    full = reason ? full + 1 : 0;
    if (full === FULL_READINGS) stop.abort(reason);
  }
}
