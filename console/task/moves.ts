import type { Me, TaskAction } from "../../proto/access.js";
import type { TaskDetail } from "../../proto/api.js";
import { hasQuestion, isActive } from "../tasks/standing.js";

// Which buttons a task has. The server decides in the end, and its refusal is shown.

const allows = ({ allowed }: TaskDetail, action: TaskAction): boolean => allowed.includes(action);

type Someone = Record<"kind" | "name", string>;
const isSame = (one: Someone, other: Someone): boolean => one.kind === other.kind && one.name === other.name;

/** What a reviewer reads: a sealed delta, whose name stands for its bytes, or an answer. */
export function workOf({ answers, answer, delta, files, binding }: TaskDetail): string | null {
  if (answers) return answer && JSON.stringify(answer);
  // A worker that stops before its first edit leaves an empty delta.
  return files.length > 0 || binding !== null ? delta : null;
}

/** The final check ended with no verdict. Approving again asks for another. */
export function awaitsReviewer({ phase, binding, state }: TaskDetail): boolean {
  return phase === "final_check" && binding !== null && state === "ended";
}

export function hasApproved({ approvals, binding }: TaskDetail, me: Me): boolean {
  return approvals.some((each) => each.binding === binding && isSame(each.by, me));
}

/** In Max, only whoever started the task gives the lead's verdict. */
export function awaitsAnotherLead({ mode, phase, created_by: lead, approvals, binding }: TaskDetail, me: Me): boolean {
  const given = approvals.some((each) => each.binding === binding && isSame(each.by, lead));
  return mode === "max" && phase === "lead_review" && !given && !isSame(lead, me);
}

export function mayApprove(task: TaskDetail, me: Me): boolean {
  const concluded = task.answers && task.state === "ended" && task.strategy !== "council" && !task.approval;
  const wanted = !awaitsAnotherLead(task, me) || task.quorums.length + task.sign_offs.length > 0;
  const open = ((task.waiting_for === "approval" && wanted) || concluded) && !hasApproved(task, me);
  return allows(task, "approve") && task.binding !== null && (open || awaitsReviewer(task));
}

export function mayRevise(task: TaskDetail): boolean {
  const idle = !isActive(task) && !task.applied && task.status !== "cancelled";
  const hasWorker = task.phase === "plan_check" || task.strategy === "council" || !task.authored;
  return allows(task, "revise") && idle && hasWorker && (task.strategy !== "separate" || hasQuestion(task));
}

export function mayRerun(task: TaskDetail): boolean {
  const stalled = task.state === "ended" && task.phase === "work" && task.status !== "cancelled";
  return allows(task, "revise") && stalled && task.children.some(({ outcome }) => outcome === "failed");
}

export function mayCancel(task: TaskDetail): boolean {
  return allows(task, "cancel") && (task.state !== "ended" || task.question !== null || awaitsReviewer(task));
}

export function mayPush(task: TaskDetail): boolean {
  const delivered = task.push?.binding === task.binding && task.push.pull_request !== null;
  return allows(task, "push") && task.approval !== null && !task.answers && !delivered;
}
