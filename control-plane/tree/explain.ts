import type { Task } from "../../proto/task.js";
import { clip, count, listSome } from "../../proto/text.js";
import { isLed, MAX_TURNS } from "../../proto/tree.js";
import type { Ending } from "../endings.js";
import { kept, revise } from "../tasks/next-steps.js";
import type { Progress } from "./schedule.js";

// What is said to people about a task's children.

const SHOWN = 20;

export const STALE_PLAN: Ending = { status: "transport_error", message: "The task has changed meanwhile. Try again." };

export function partPassed({ parent }: Task): string {
  const root = String(parent?.above[0]);
  return `It passed, and is approved only as a part of task ${root}.\nNext: countersign show ${root}`;
}

export function outOfTurns(task: Task): Ending {
  return leadStopped(task, `The lead has had its ${count(MAX_TURNS, "turn")}, and the task is not done.`);
}

export function idleLead(task: Task): Ending {
  return leadStopped(task, "Twice in a row, the lead neither dispatched, approved nor asked anything.");
}

function leadStopped(task: Task, what: string): Ending {
  const said = task.worker_summary ? `\nIt said: ${clip(task.worker_summary, 1000).replaceAll("\n", "\n  ")}` : "";
  return { status: "needs_context", message: `${what}${said}${kept(task)}\nNext: ${revise(task, "HOW TO GO ON")}` };
}

export function cannotRerun(task: Task): Ending {
  const { id, fanout } = task;
  const [why, next] =
    fanout && !isLed(task)
      ? ["has not stopped with a subtask unfinished", `countersign show ${id}`]
      : ["is no batch, council or best of several", revise(task, "WHAT TO CHANGE")];
  return { status: "needs_context", message: `Task ${id} ${why}, so there is nothing to run again.\nNext: ${next}` };
}

export function nobodyToTell({ id }: Task): Ending {
  const message = `No subtask of task ${id} has a worker that waits for a word from you.\nNext: countersign rerun ${id}`;
  return { status: "needs_context", message };
}

export function revisesNoWhole({ id }: Task): Ending {
  const message = `Each task of batch ${id} is approved and revised by itself.\nNext: countersign show ${id}`;
  return { status: "needs_context", message };
}

export function allPassed({ id }: Task, progress: Progress[]): { status: "ok"; message: string } {
  const passed = progress.filter(({ outcome }) => outcome === "passed");
  const waiting = passed.flatMap(({ child }) => (child?.waiting_for ? [child.id] : []));
  const next = waiting.length > 0 ? ` Each is approved by itself.\nNext: countersign show ${String(waiting[0])}` : "";
  return { status: "ok", message: `${count(passed.length, "task")} of batch ${id} passed.${next}` };
}

/** A question outranks a failure, since an answer may be all that the task needs. */
export function unfinished(task: Task, progress: Progress[]): Ending {
  const { id, fanout } = task;
  const withOutcome = (wanted: Progress["outcome"]): Progress[] => progress.filter(({ outcome }) => outcome === wanted);
  const [asking, failed, blocked] = [withOutcome("asking"), withOutcome("failed"), withOutcome("blocked")];
  const stopped = [...asking, ...failed];
  const lines = stopped.slice(0, SHOWN).map(({ name, child, subtask: { problem } }) => {
    const cause = problem?.message ?? child?.message ?? "";
    return `\n  ${name}${child ? ` (${child.id})` : ""}: ${cause.replaceAll("\n", "\n    ")}`;
  });
  const passed = withOutcome("passed").length;
  const [first] = stopped;
  const status = first?.subtask.problem?.status ?? first?.child?.status ?? "ok";
  const asked = asking.length > 1 && fanout?.strategy !== "best_of" ? asking[0]?.child?.id : id;
  const next =
    asking.length > 0
      ? `countersign answer ${String(asked)} "YOUR ANSWER"`
      : status === "budget_exceeded"
        ? `raise the budget that is named, as with countersign budget ${id} USD, then ${revise(task, "Carry on")}`
        : `countersign rerun ${id}${passed > 0 ? ", or with --skip-failed to go on without them" : ""}`;
  const parts = [
    `${String(passed)} of ${count(progress.filter(({ outcome }) => outcome !== "dropped").length, "subtask")} passed.`,
    ...lines,
    stopped.length > SHOWN && `\n  and ${String(stopped.length - SHOWN)} more`,
    blocked.length > 0 && `\nNot started, as they depend on those: ${listSome(blocked.map(({ name }) => name))}`,
    `\nNext: ${next}`,
  ];
  return { status: status === "ok" ? "needs_context" : status, message: parts.filter(Boolean).join("") };
}
