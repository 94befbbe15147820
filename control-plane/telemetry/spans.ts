import type { Task } from "../../proto/task.js";
import { queueKey, ROOT_KEY } from "../../proto/telemetry/trace-ids.js";
import type { Span, Tracer } from "../../proto/telemetry/tracer.js";
import type { Claimed, Committed, Observer, Settled } from "./observer.js";

// Only names from the configuration, and numbers: a collector does not know who may read which repository.

export function traceTasks(tracer: Tracer): Observer {
  return (change) => {
    for (const span of spansOf(change, new Date())) tracer.record(span);
  };
}

function* spansOf({ task, happenings, effects, measures }: Committed, now: Date): Generator<Span> {
  if (happenings.some(({ type }) => type === "submitted")) yield submission(task, now);
  for (const effect of effects) {
    if (effect.type !== "record_phase" || effect.phase.outcome === "skipped") continue;
    const { phase, outcome, started_at, ended_at } = effect.phase;
    const cause = task.status === "ok" ? "failed" : task.status;
    yield {
      task: task.id,
      name: phase,
      key: phaseKey(phase, started_at),
      parent: ROOT_KEY,
      start: new Date(started_at),
      end: new Date(ended_at),
      failure: outcome === "failed" ? cause : undefined,
    };
  }
  for (const measure of measures) {
    yield measure.type === "claimed"
      ? { ...during(task, measure.queuedAt, now), ...wait(measure) }
      : { ...during(task, measure.call.startedAt, now), ...modelCall(measure) };
  }
}

/** The root is sent at once, since a task can wait for days, and start again after it has ended. */
function submission(task: Task, now: Date): Span {
  return {
    task: task.id,
    name: "task",
    key: ROOT_KEY,
    causedBy: task.parent?.above.at(-1),
    start: new Date(task.created_at),
    end: now,
    attributes: { "countersign.mode": task.mode, "countersign.route": task.route?.name },
  };
}

function phaseKey(phase: string, startedAt: string): string {
  return `phase ${phase} ${startedAt}`;
}

/** Under the phase in which it began. A call can outlast that, if its task is cancelled. */
function during(task: Task, start: Date, end: Date): Pick<Span, "task" | "parent" | "start" | "end"> {
  const over = task.phases.findLast(
    ({ started_at, ended_at }) => new Date(started_at) <= start && start < new Date(ended_at),
  );
  const parent = over ? phaseKey(over.phase, over.started_at) : phaseKey(task.phase, task.phase_started_at);
  return { task: task.id, parent, start, end };
}

function wait({ invocation, kind, runner }: Claimed): Pick<Span, "name" | "key" | "attributes"> {
  return {
    name: `queue ${kind}`,
    key: queueKey(invocation),
    attributes: { "countersign.invocation": invocation, "countersign.runner": runner },
  };
}

function modelCall(settled: Settled): Pick<Span, "name" | "outgoing" | "failure" | "attributes"> {
  const { call, outcome, httpStatus, tokens, microUsd } = settled;
  const input = tokens && tokens.input + tokens.cache_read + tokens.cache_write_5m + tokens.cache_write_1h;
  return {
    name: `chat ${call.model}`,
    outgoing: true,
    failure: outcome === "ok" ? undefined : outcome,
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": call.provider.name,
      "gen_ai.request.model": call.model,
      "gen_ai.usage.input_tokens": input ?? undefined,
      "gen_ai.usage.output_tokens": tokens?.output,
      "http.response.status_code": httpStatus,
      "countersign.invocation": call.invocation,
      "countersign.cost_usd": microUsd === null ? undefined : microUsd / 1e6,
    },
  };
}
