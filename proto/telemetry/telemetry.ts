import { LISTEN_VARIABLE } from "./listener.js";
import type { Log } from "./log.js";
import type { Monitor } from "./monitor.js";

export type Role = "server" | "runner";

/** What the environment asked of a process. A part that it did not ask for is never loaded. */
export interface Telemetry extends AsyncDisposable {
  log: Log;
  monitor?: Monitor;
}

/** Call it first: migrations and image builds take longer than a liveness probe waits. */
export async function openTelemetry(role: Role, log: Log): Promise<Telemetry> {
  const address = process.env[LISTEN_VARIABLE]?.trim();
  const monitor = address ? await (await import("./monitor.js")).openMonitor(address, role) : undefined;
  return {
    log,
    monitor,
    [Symbol.asyncDispose]() {
      monitor?.close();
      return Promise.resolve();
    },
  };
}
