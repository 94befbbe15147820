import type { TaskView } from "../../proto/task.js";
import type { ChildView } from "../../proto/tree.js";
import { words } from "../format.js";
import type { Standing } from "../ui/badge.js";

export function isActive({ state }: TaskView): boolean {
  return state === "queued" || state === "running";
}

/** The subtasks whose questions have stopped it. */
export function askingChildren({ status, children }: TaskView): ChildView[] {
  return status === "needs_context" ? children.filter(({ outcome }) => outcome === "asking") : [];
}

export function hasQuestion(task: TaskView): boolean {
  return task.question !== null || askingChildren(task).length > 0;
}

const DOING: Partial<Record<string, string>> = {
  plan: "Planning",
  plan_check: "Checking the plan",
  audit: "Auditing",
  gate: "Running gates",
  lead_review: "In review",
  final_check: "In final check",
};

const STATUS_NAMES: Partial<Record<string, string>> = {
  ok: "Not failed",
  review_revise: "Sent back",
  scope_violation: "Refused by the audit",
  timeout: "Timed out",
};

export function statusName(status: string): string {
  return STATUS_NAMES[status] ?? words(status);
}

export function standingOf(task: TaskView): Standing {
  const { status, state, waiting_for } = task;
  if (status === "cancelled") return { label: "Cancelled", tone: "plain" };
  if (hasQuestion(task)) return { label: "Has a question", tone: "warn", icon: "question" };
  if (status !== "ok") return { label: statusName(status), tone: "bad" };
  if (waiting_for === "approval") return { label: "Needs approval", tone: "warn" };
  if (waiting_for === "apply") return { label: "Approved", tone: "good" };
  if (task.delayed) return { label: "Delayed", tone: "warn" };
  if (state === "queued") return { label: "Queued", tone: "plain", icon: "clock" };
  if (state === "running") return { label: DOING[task.phase] ?? "Working", tone: "busy" };
  if (task.applied) return { label: "Applied", tone: "accent" };
  if (task.push) return { label: task.push.pull_request ? "Pull request" : "Pushed", tone: "accent", icon: "pull" };
  return { label: task.answers ? "Answered" : "Passed", tone: "good" };
}

const OUTCOMES: Partial<Record<string, Omit<Standing, "label">>> = {
  pending: { tone: "plain", icon: "clock" },
  running: { tone: "busy" },
  passed: { tone: "good" },
  failed: { tone: "bad" },
  asking: { tone: "warn", icon: "question" },
};

export function standingOfChild({ outcome }: ChildView): Standing {
  return { label: words(outcome), tone: "plain", ...OUTCOMES[outcome] };
}
