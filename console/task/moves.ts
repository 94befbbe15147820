import type { Me, TaskAction } from "../../proto/access.js";
import type { TaskDetail } from "../../proto/api.js";
import { isActive } from "../tasks/standing.js";

// Which buttons a task has. The server decides in the end, and its refusal is shown.

const allows = ({ allowed }: TaskDetail, action: TaskAction): boolean => allowed.includes(action);

/** The final check ended with no verdict. Approving again asks for another. */
export function awaitsReviewer({ phase, binding, state }: TaskDetail): boolean {
  return phase === "final_check" && binding !== null && state === "ended";
}

export function hasApproved({ approvals, binding }: TaskDetail, me: Me): boolean {
  return approvals.some((each) => each.binding === binding && each.by.kind === me.kind && each.by.name === me.name);
}

export function mayApprove(task: TaskDetail, me: Me): boolean {
  const concluded = task.answers && task.state === "ended" && task.strategy !== "council" && !task.approval;
  const open = (task.waiting_for === "approval" || concluded) && !hasApproved(task, me);
  return allows(task, "approve") && task.binding !== null && (open || awaitsReviewer(task));
}

export function mayRevise(task: TaskDetail): boolean {
  const idle = !isActive(task) && !task.applied && task.status !== "cancelled";
  const hasWorker = task.phase === "plan_check" || task.strategy === "council" || !task.authored;
  return allows(task, "revise") && idle && hasWorker && task.strategy !== "separate";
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
