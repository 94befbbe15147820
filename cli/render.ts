import { describeActor } from "../proto/actor.js";
import { describeAnswer } from "../proto/answer.js";
import type { DryRun, TaskDetail } from "../proto/api.js";
import { describeFinding, type FileSummary } from "../proto/delta.js";
import { describeGate, describeGateOutcome } from "../proto/gate.js";
import { CHANGE } from "../proto/kind.js";
import { describeShortage } from "../proto/quorum.js";
import type { Review } from "../proto/review.js";
import { describeReason } from "../proto/routing.js";
import type { TaskView } from "../proto/task.js";
import { clip, count, listSome, visible } from "../proto/text.js";
import { formatUsd, NO_TOKENS } from "../proto/usage.js";
import { renderChildren } from "./children.js";
import { paint, type Report } from "./output.js";
import { renderTable } from "./table.js";

const FILES_SHOWN = 50;

export function taskReport(task: TaskView): Report {
  // Nobody watched a lead on the fleet, so its report is news.
  const reports = task.strategy === "lead" && task.approvals.length > 0 && task.worker_summary;
  const report = reports ? `\n\n${paint("dim", `The lead says: ${reports.replaceAll("\n", "\n  ")}`)}` : "";
  return { document: task, text: `${renderResult(task)}${report}\n\n${visible(task.message)}` };
}

export function renderResult(task: TaskView, mostChildren = FILES_SHOWN): string {
  const title = `${paint("bold", `Task ${task.id}`)}  ${paint(task.status === "ok" ? "green" : "red", standing(task))}  ${cost(task)}`;
  const files = task.files.slice(0, FILES_SHOWN).map(renderFile);
  if (task.files.length > FILES_SHOWN) files.push(`  and ${count(task.files.length - FILES_SHOWN, "more file")}`);
  const gates = task.gates.map((gate) => {
    const mark = gate.outcome === "passed" ? paint("green", "✓") : paint("red", "✗");
    return `  ${mark} ${visible(`${clip(describeGate(gate), 200)} ${describeGateOutcome(gate)}`)} (${duration(gate.duration_ms)})`;
  });
  const warnings = task.warnings.map((warning) => `  ${paint("yellow", `$ ${warning}`)}`);
  const answer = task.answer ? ["", visible(describeAnswer(task.answer))] : [];
  return [
    title,
    ...renderChildren(task, mostChildren),
    ...answer,
    ...files,
    ...renderFlags(task),
    ...gates,
    ...warnings,
  ].join("\n");
}

/** Every one, since an approval accepts them all. */
export function renderFlags({ findings }: TaskView, stream: NodeJS.WriteStream = process.stdout): string[] {
  const flags = findings.filter(({ severity }) => severity === "flag");
  return flags.map((flag) => `  ${paint("yellow", `! ${describeFinding(flag)}`, stream)}`);
}

export function renderReviews(reviews: Review[]): string {
  const lines = reviews.flatMap(({ checkpoint, decision, fingerprint, message, requested_changes }) => [
    `${checkpoint}: ${decision ?? "no verdict"}${fingerprint ? `, from ${fingerprint}` : ""}. ${clip(oneLine(message), 1000)}`,
    ...requested_changes.map((change) => `  - ${clip(oneLine(change), 1000)}`),
  ]);
  return visible(lines.join("\n"));
}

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

export function renderList(tasks: TaskView[]): string {
  if (tasks.length === 0) return 'No tasks yet. Start one with: countersign run "GOAL" --gate "COMMAND"';
  const rows = [
    ["ID", "STATE", "AGE", "COST", "GOAL"],
    ...tasks.map((task) => [
      task.id,
      standing(task),
      duration(Date.now() - Date.parse(task.created_at)),
      cost(task),
      clip(oneLine(task.goal), 60),
    ]),
  ];
  return renderTable(rows);
}

/** Hidden characters are spelt out, so that a patch cannot paint over itself. */
export function renderPatch(patch: Buffer): string {
  let inHunk = false;
  const lines = patch.toString().replace(/\n$/, "").split("\n");
  return lines
    .map((line) => {
      inHunk = line.startsWith("@@") || (inHunk && !line.startsWith("diff "));
      const text = line.replace(/\r$/, "␍");
      if (!inHunk) return paint("bold", text);
      return line.startsWith(" ")
        ? visible(text)
        : paint(line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : "cyan", text);
    })
    .join("\n");
}

export function describeScope({ allowed_paths }: TaskView): string {
  return allowed_paths.includes(".") ? "the whole repository" : listSome(allowed_paths);
}

export function cost({ cost_usd, cost_estimated }: TaskView): string {
  return cost_usd === null ? "cost unknown" : `${cost_estimated ? "up to " : ""}${formatUsd(cost_usd)}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  if (seconds < 3600) {
    return `${String(Math.floor(seconds / 60))}m${String(Math.floor(seconds % 60)).padStart(2, "0")}s`;
  }
  return seconds < 48 * 3600 ? `${String(Math.floor(seconds / 3600))}h` : `${String(Math.floor(seconds / 86_400))}d`;
}

export function oneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

export function standing({
  status,
  state,
  phase,
  waiting_for,
  applied,
  push,
  delayed,
  purpose,
  answers,
  parent,
  strategy,
}: TaskView): string {
  if (status !== "ok") return status;
  if (applied) return "applied";
  if (answers && state === "ended") return "answered";
  if (push && state === "ended") return "pushed";
  if (purpose === "bench" && state === "ended") return "bench passed";
  if ((parent ?? strategy) && state === "ended") return "passed";
  return waiting_for ? `waiting for ${waiting_for}` : `${delayed ? "delayed" : state}: ${phase}`;
}

function renderFile({ path, change, added, removed }: FileSummary): string {
  const lines =
    added === null
      ? paint("yellow", "binary, not shown in the diff")
      : `${paint("green", `+${String(added)}`)} ${paint("red", `-${String(removed)}`)}`;
  return `  ${change.padEnd(8)} ${visible(path)}  ${lines}`;
}
