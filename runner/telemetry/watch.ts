import type { Telemetry } from "../../proto/telemetry/telemetry.js";
import { queueKey } from "../../proto/telemetry/trace-ids.js";
import type { Tracer } from "../../proto/telemetry/tracer.js";
import type { Lease } from "../lease.js";
import type { Load } from "./metrics.js";
import type { Timeline } from "./timeline.js";

type Run = (lease: Lease) => Promise<void>;

/** Returns `run`, with each invocation logged, counted and traced. */
export async function watch({ log, monitor, tracer }: Telemetry, load: Load, run: Run): Promise<Run> {
  const count = monitor && (await import("./metrics.js")).addMetrics(monitor.meters, load);
  return async (lease) => {
    const { timeline } = lease;
    const { task, invocation, start } = timeline;
    log.info({ task, invocation, event: "invocation_started" }, "invocation_started");
    await run(lease);
    const { kind, outcome = "abandoned" } = timeline;
    const seconds = (Date.now() - start.getTime()) / 1000;
    log.info({ task, invocation, event: "invocation_ended", kind, outcome, seconds }, "invocation_ended");
    count?.(timeline, outcome);
    if (tracer) trace(tracer, timeline, outcome);
  };
}

function trace(tracer: Tracer, { task, invocation, kind, start, steps }: Timeline, outcome: string): void {
  const key = `run ${invocation}`;
  const attributes = { "countersign.invocation": invocation };
  const failure = ["completed", "question"].includes(outcome) ? undefined : outcome;
  const name = `run ${kind ?? "invocation"}`;
  tracer.record({ task, name, key, parent: queueKey(invocation), start, end: new Date(), failure, attributes });
  for (const { failed, ...step } of steps) {
    tracer.record({ ...step, task, parent: key, failure: failed ? outcome : undefined, attributes });
  }
}
