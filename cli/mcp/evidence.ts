import { isUtf8 } from "node:buffer";
import * as z from "zod";
import { answerHash, describeAnswer } from "../../proto/answer.js";
import type { Client } from "../../proto/client.js";
import { describeFinding, type FileSummary } from "../../proto/delta.js";
import { describeGate, describeGateOutcome, type GateRecord } from "../../proto/gate.js";
import { describeReason } from "../../proto/routing.js";
import { Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { bullets, sections } from "../../proto/text.js";
import { fetchPatch } from "../review.js";
import { withTools } from "./wording.js";

// Each part of a task that can be read, whole.

export const Part = z.enum(["diff", "answer", "gates", "findings", "details", "log"]);
export type Part = z.infer<typeof Part>;

export interface Evidence {
  /** Another delta or answer has another name. */
  name: string;
  text: string;
}

export async function evidenceOf(client: Client, task: TaskView, part: Part): Promise<Evidence> {
  if (part === "diff") return diffOf(client, task);
  if (part === "answer") return answerOf(task);
  const text =
    part === "log"
      ? await logOf(client, task)
      : { gates: gatesOf, findings: findingsOf, details: detailsOf }[part](task);
  return { name: `${part} of ${task.id}`, text: text || "None." };
}

/** The findings come with it, since an approval accepts them too. */
async function diffOf(client: Client, task: TaskView): Promise<Evidence> {
  if (task.delta === null || task.answers) throw lacking(task, "sealed change");
  const patch = await fetchPatch(client, task.id, task.delta);
  const lossy = isUtf8(patch) ? "" : "Bytes that are not UTF-8 are shown as \ufffd.\n\n";
  const findings = task.findings.length > 0 ? `The audit's findings:\n${findingsOf(task)}\n\n` : "";
  return { name: `diff ${task.delta}`, text: findings + lossy + patch.toString() };
}

export function answerOf(task: TaskView): Evidence {
  const { answer } = task;
  if (!answer) throw lacking(task, "answer");
  const problems = answer.problems.length > 0 ? `It failed its checks:\n${bullets(answer.problems)}\n\n` : "";
  return { name: `answer ${answerHash(answer).slice(0, 8)}`, text: problems + describeAnswer(answer) };
}

function lacking({ id }: TaskView, what: string): Failure {
  return new Failure("needs_context", `Task ${id} has no ${what}.\nNext: countersign wait ${id}`);
}

export function describeFile({ path, change, added, removed }: FileSummary): string {
  return `${change} ${path} ${added === null ? "(binary, not in the diff)" : `+${String(added)} -${String(removed)}`}`;
}

export function describeGateRun(gate: GateRecord): string {
  return `gate \`${describeGate(gate)}\` ${describeGateOutcome(gate)}`;
}

export function describeReview({
  checkpoint,
  decision,
  message,
  requested_changes,
}: TaskView["reviews"][number]): string {
  return [`${checkpoint} review: ${decision ?? "no verdict"}. ${message}`, bullets(requested_changes)]
    .join("\n")
    .trim();
}

function gatesOf({ gates }: TaskView): string {
  return sections(gates.map((gate) => [describeGateRun(gate), gate.output || "It printed nothing."]));
}

function findingsOf({ findings }: TaskView): string {
  return bullets(findings.map((finding) => `${finding.severity}: ${describeFinding(finding)}`));
}

function detailsOf(task: TaskView): string {
  return sections([
    ["Goal", task.goal],
    ["State", withTools(task.message)],
    ["Mode", [task.mode, task.mode_reason].filter(Boolean).join(": ")],
    ["Routing", bullets(task.routing?.reasons.map(describeReason) ?? [])],
    ["Notes", bullets([...task.notes, ...task.warnings])],
    ["Files", bullets(task.files.map(describeFile))],
    ["Findings", findingsOf(task)],
    ["Problems", bullets(task.answer?.problems ?? [])],
    ["Reviews", bullets(task.reviews.map(describeReview))],
    ["The worker's own account, which is no evidence", task.worker_summary],
  ]);
}

async function logOf(client: Client, { id }: TaskView): Promise<string> {
  let [log, current] = ["", ""];
  for await (const event of client.events(taskPath(id, "/events?follow=false&logs_after=0"))) {
    if (event.type !== "log") continue;
    if (event.invocation !== current) log += `\n== ${event.invocation}\n`;
    current = event.invocation;
    for (const { kind, text } of event.entries) log += kind === "output" ? text : `[${kind}] ${text}\n`;
  }
  return log.trimStart();
}
