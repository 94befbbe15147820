import { Rest } from "../../proto/bus/messages.js";
import { Outcome } from "../../proto/invocation.js";
import { secondsBetween, WORK_SECONDS, type Meters } from "../../proto/telemetry/meters.js";
import type { CheckIns } from "../check-ins.js";
import type { Condition } from "../condition.js";
import { STEPS, type Timeline } from "./timeline.js";

export interface Load {
  checkIns: CheckIns;
  condition: Condition;
  running: ReadonlySet<unknown>;
}

/** Returns the function that counts an invocation which has ended. */
export function addMetrics(
  meters: Meters,
  { checkIns, condition, running }: Load,
): (timeline: Timeline, outcome: string) => void {
  meters.gauge("runner_slots", "Invocations that this runner can hold.", [], () => [{ value: checkIns.slots }]);
  meters.gauge("runner_busy_slots", "Invocations that this runner holds.", [], () => [{ value: running.size }]);
  meters.gauge("runner_resting", "1 for the reason why this runner claims nothing.", ["reason"], () =>
    Rest.options.map((reason) => ({ labels: { reason }, value: Number(condition.about.rest === reason) })),
  );
  meters.gauge("runner_free_disk_bytes", "Room for this runner's caches, if it can see their disk.", [], () =>
    condition.freeDiskMb === undefined ? [] : [{ value: condition.freeDiskMb * 2 ** 20 }],
  );
  const invocations = meters.counter("runner_invocations_total", "Invocations that this runner has ended.", {
    outcome: [...Outcome.options, "abandoned"],
  });
  const help = "How long the steps of invocations took.";
  const durations = meters.histogram("runner_step_duration_seconds", help, { step: STEPS }, WORK_SECONDS);
  return ({ steps }, outcome) => {
    invocations.inc({ outcome });
    for (const { name, start, end } of steps) durations.observe({ step: name }, secondsBetween(start, end));
  };
}
