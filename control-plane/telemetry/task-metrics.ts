import { Outcome } from "../../proto/invocation.js";
import { STATUSES } from "../../proto/status.js";
import { Phase, stateOf } from "../../proto/task.js";
import { secondsBetween, WORK_SECONDS, type Meters } from "../../proto/telemetry/meters.js";
import type { Observer } from "./observer.js";

/** People take hours over some phases. */
const PHASE_SECONDS = [...WORK_SECONDS, 4 * 3600, 24 * 3600];

/** Each replica counts the changes that it committed, so the fleet's figure is their sum. */
export function countTasks(meters: Meters): Observer {
  const submitted = meters.counter("tasks_submitted_total", "Tasks accepted, children included.", {});
  const ended = meters.counter("tasks_ended_total", "Times that a task ended.", { status: STATUSES });
  const phases = meters.histogram(
    "phase_duration_seconds",
    "How long phases took, with their time in the queue.",
    { phase: Phase.options },
    PHASE_SECONDS,
  );
  const waits = meters.histogram(
    "queue_wait_seconds",
    "How long invocations waited for their lease.",
    { kind: ["worker", "verifier", "setup"] },
    WORK_SECONDS,
  );
  const finished = meters.counter("invocations_finished_total", "Invocations that gave a result.", {
    outcome: Outcome.exclude(["sandbox_lost"]).options,
  });
  const lost = meters.counter("leases_lost_total", "Leases that ended with no result, and were not cancelled.", {
    cause: ["runner", "sandbox", "handed_back"],
  });

  return ({ before, task, happenings, effects, measures }) => {
    let wasOpen = stateOf(before) !== "ended";
    for (const { type, data } of happenings) {
      if (type === "submitted") submitted.inc();
      else if (type === "finished") finished.inc({ outcome: String(data.outcome) });
      else if (type === "lost") lost.inc({ cause: data.with_runner ? "runner" : "sandbox" });
      else if (type === "released") lost.inc({ cause: "handed_back" });
      wasOpen ||= type === "submitted";
    }
    if (wasOpen && stateOf(task) === "ended") ended.inc({ status: task.status });
    for (const effect of effects) {
      if (effect.type !== "record_phase" || effect.phase.outcome === "skipped") continue;
      const { phase, started_at, ended_at } = effect.phase;
      phases.observe({ phase }, secondsBetween(started_at, ended_at));
    }
    for (const measure of measures) {
      if (measure.type === "claimed") {
        waits.observe({ kind: measure.kind }, secondsBetween(measure.queuedAt, new Date()));
      }
    }
  };
}
