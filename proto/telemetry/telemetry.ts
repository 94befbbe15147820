import { messageOf } from "../status.js";
import { LISTEN_VARIABLE } from "./listener.js";
import type { Log } from "./log.js";
import type { Monitor } from "./monitor.js";
import { wantsTraces } from "./trace-ids.js";
import type { Tracer } from "./tracer.js";

export type Role = "server" | "runner";

/** What the environment asked of a process. A part that it did not ask for is never loaded. */
export interface Telemetry extends AsyncDisposable {
  log: Log;
  monitor?: Monitor;
  tracer?: Tracer;
}

/** Call it first: migrations and image builds take longer than a liveness probe waits. */
export async function openTelemetry(role: Role, log: Log): Promise<Telemetry> {
  const address = process.env[LISTEN_VARIABLE]?.trim();
  const monitor = address ? await (await import("./monitor.js")).openMonitor(address, role) : undefined;
  const tracer = wantsTraces() ? await openTracer(role, log) : undefined;
  return {
    log,
    monitor,
    tracer,
    async [Symbol.asyncDispose]() {
      monitor?.close();
      await tracer?.close();
    },
  };
}

/** The variables may be meant for another program in the same shell, so bad ones do not stop this one. */
function openTracer(role: Role, log: Log): Promise<Tracer | undefined> {
  return import("./tracer.js")
    .then(({ Tracer }) => Tracer.open(role, log))
    .catch((error: unknown) => {
      log.warn(`No traces are sent. ${messageOf(error)}`);
      return undefined;
    });
}
