import { describeAnswer } from "../../proto/answer.js";
import { describeFinding, type FileSummary } from "../../proto/delta.js";
import { describeGate, describeGateOutcome } from "../../proto/gate.js";
import type { Review } from "../../proto/review.js";
import type { TaskView } from "../../proto/task.js";
import { clip, count, listSome, visible } from "../../proto/text.js";
import { paint, type Report } from "../output.js";
import { renderChildren } from "./children.js";
import { renderTable } from "./table.js";
import { amount, duration } from "./units.js";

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

export function describeScope({ allowed_paths }: TaskView): string {
  return allowed_paths.includes(".") ? "the whole repository" : listSome(allowed_paths);
}

export function cost({ cost_usd, cost_estimated }: TaskView): string {
  return cost_usd === null ? "cost unknown" : amount(cost_usd, cost_estimated);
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
