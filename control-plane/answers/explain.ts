import { verdictOf } from "../../proto/answer.js";
import type { Task } from "../../proto/task.js";
import { clip, count } from "../../proto/text.js";
import type { Ending } from "../endings.js";
import { finalApproval } from "../review/authority.js";
import { awaited, lastReturn, nextApprover } from "../review/explain.js";
import { revise } from "../tasks/next-steps.js";

// What the lifecycle says about answers.

const MAX_PROBLEMS = 20;

export function failedChecks(task: Task): Ending {
  const problems = task.answer?.problems ?? ["the answer is empty"];
  const lines = problems.slice(0, MAX_PROBLEMS).map((problem) => `\n  ${clip(problem, 600).replaceAll("\n", "\\n")}`);
  const more = problems.length > lines.length ? `\n  and more; all are in: countersign show ${task.id} --json` : "";
  return {
    status: "gate_failed",
    message: `The answer failed its checks on attempt ${String(task.attempt)}, the last:${lines.join("")}${more}\nNext: ${revise(task, "A HINT")}`,
  };
}

export function answered(task: Task): string {
  return `${checked(task)}\nNext: ${nextStep(task)}`;
}

export function awaitsApproval(task: Task): string {
  const next = `${nextApprover(task)}countersign approve ${task.id} --binding ${String(task.binding)}`;
  return `${lastReturn(task)}${checked(task)}${awaited(task)}\nNext: ${next}`;
}

export function approved(task: Task): string {
  const model = finalApproval(task)?.fingerprint;
  return `Approved${model ? `, and countersigned by ${model}` : ""}. Its receipt: countersign receipt ${task.id}`;
}

function checked({ kind, answer }: Task): string {
  if (kind?.output === "text") return "Answered, in words that nothing has checked.";
  const claims = answer?.claims ?? [];
  const verified = claims.filter((claim) => claim.verified).length;
  return `The answer passed its checks: ${verified.toLocaleString("en-US")} of ${count(claims.length, "claim")} verified.`;
}

function nextStep(task: Task): string {
  const { id, kind, answer } = task;
  const followUp = `to follow it up, ${revise(task, "A QUESTION")}`;
  if (!answer?.claims.length) return followUp;
  if (kind?.gives === "findings") return `to check a finding, countersign verify-finding --from ${id}:1`;
  const usable = kind?.gives === "recon" || verdictOf(answer) === "confirmed";
  return usable ? `${followUp}; to start a change from it, countersign run "GOAL" --from ${id}` : followUp;
}
