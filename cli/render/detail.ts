import { describeActor } from "../../proto/actor.js";
import type { DryRun, TaskDetail } from "../../proto/api.js";
import { describeGate } from "../../proto/gate.js";
import { CHANGE } from "../../proto/kind.js";
import { describeShortage } from "../../proto/quorum.js";
import { describeReason } from "../../proto/routing.js";
import type { TaskView } from "../../proto/task.js";
import { clip, count, visible } from "../../proto/text.js";
import { formatUsd, NO_TOKENS } from "../../proto/usage.js";
import { paint } from "../output.js";
import { renderTable } from "./table.js";
import { describeScope, oneLine, renderResult, renderReviews } from "./task.js";
import { duration } from "./units.js";

// A task, or one that would start, field by field.

export function renderDetail(task: TaskDetail): string {
  const { worker, invocations } = task;
  const led = task.strategy === "lead";
  const calls = task.model_calls.filter(({ invocation }) => invocations.some(({ id }) => id === invocation));
  const models = [...new Set(calls.flatMap((call) => call.answering_model ?? []))];
  const tokens = calls.flatMap((call) => Object.values(call.tokens ?? NO_TOKENS)).reduce((sum, n) => sum + n, 0);
  const phases = task.phases.map(({ phase, outcome, started_at, ended_at }) =>
    outcome === "skipped"
      ? `(${phase})`
      : `${phase}${outcome === "failed" ? " ✗" : ""} ${duration(Date.parse(ended_at) - Date.parse(started_at))}`,
  );
  const rows: [string, string | null | false][] = [
    ["Kind", task.kind !== CHANGE && task.kind],
    ["From", task.from],
    ["Goal", clip(task.goal, 2000)],
    ["Plan", led && task.plan],
    ["Repository", `${task.repository}${task.base_commit ? ` at ${task.base_commit.slice(0, 12)}` : ""}`],
    [task.answers ? "Looks at" : "Allowed", describeScope(task)],
    ["Follow-ups", task.turns.map(({ follow_up }) => clip(oneLine(follow_up), 200)).join("\n")],
    ["Gates", task.required_gates.map(describeGate).join("\n")],
    ["Mode", [task.mode, task.mode_reason].filter(Boolean).join(": ")],
    ["Risk", task.risk !== "low" && task.risk],
    ["Priority", task.priority !== "normal" && task.priority],
    ["Runs on", task.runs_on.join(", ")],
    ["Part of", task.parent],
    [led ? "Caller" : "Lead", `${describeActor(task.created_by)}${task.authored ? ", who wrote the change" : ""}`],
    ["Lead", led && describeWorker(worker)],
    [
      "Worker",
      !task.authored &&
        (task.strategy === null || task.revisions > 0) &&
        !led &&
        `${describeWorker(worker)}, attempt ${String(task.attempt)}, ${count(task.revisions, "revision")}`,
    ],
    ["Routing", task.routing?.reasons.map(describeReason).join("\n") ?? null],
    [
      "Answered by",
      calls.length > 0 &&
        `${models.join(", ") || "no model"}: ${count(calls.length, "call")}, ${count(tokens, "token")}`,
    ],
    ["Reviewer", task.reviewer && `${task.reviewer.route} (${task.reviewer.model})`],
    ["Notes", task.notes.join("\n")],
    ["Stacked on", task.stacked_on.join(", ")],
    ["Conflicts", task.conflicts.map(({ path, reason }) => `${path}: ${reason}`).join("\n")],
    ["Pushed", task.push && [task.push.branch, task.push.pull_request?.url].filter(Boolean).join(", ")],
    [led ? "Lead says" : "Worker says", task.worker_summary],
    ["Phases", phases.join(", ")],
    ["Deltas", task.deltas.length > 1 && task.deltas.join(", ")],
    ["Binding", task.binding],
    ["Reviews", renderReviews(task.reviews)],
    ["Approved by", task.approvals.map(({ by, at }) => `${describeActor(by)} at ${at}`).join("\n")],
    ["To sign off", task.sign_offs.map((names) => names.join(" or ")).join("\n")],
    ["To approve", task.quorums.map(describeShortage).join("\n")],
  ];
  return [renderResult(task, Infinity), "", ...renderFields(rows), "", visible(task.message)].join("\n");
}

export function renderDryRun({
  worker,
  next_routes,
  mode,
  mode_reason,
  reviewer,
  routing,
  packet,
  estimate,
  notes,
  approvers = [],
  chain,
}: DryRun): string {
  const alone = chain.length === 0;
  const fields = renderFields([
    ["Chain", !alone && renderTable(chain.map(({ role, routes, note }) => [role, routes.join(", ") || "-", note]))],
    ["Worker", alone && worker && describeWorker(worker)],
    ["Then", alone && next_routes.join(", ")],
    ["Mode", `${mode}: ${mode_reason}`],
    ["Reviewer", reviewer && `${reviewer.route} (${reviewer.model})`],
    ["To approve", approvers.join("\n")],
    ["Routing", alone && routing.reasons.map(describeReason).join("\n")],
    ["Estimate", `${estimate.usd === null ? "unknown" : `about ${formatUsd(estimate.usd)}`}: ${estimate.method}`],
    ["Notes", notes.join("\n")],
  ]);
  return [...(packet === null ? [] : [visible(packet)]), ...fields].join("\n");
}

function renderFields(rows: [label: string, value: string | null | false][]): string[] {
  return rows.flatMap(([label, value]) =>
    value ? `${paint("dim", label.padEnd(12))} ${visible(value).replaceAll("\n", `\n${" ".repeat(13)}`)}` : [],
  );
}

function describeWorker({ route, agent, model, effort }: TaskView["worker"]): string {
  return `${route} (${[agent !== "none" && agent, model, effort && `${effort} effort`].filter(Boolean).join(", ")})`;
}
