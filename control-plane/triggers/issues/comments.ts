import { distinct } from "../../../proto/distinct.js";
import { describeQuorum } from "../../../proto/quorum.js";
import { describeOpenly } from "../../../proto/gate.js";
import { sha256 } from "../../../proto/hash.js";
import type { Failure } from "../../../proto/status.js";
import type { Task } from "../../../proto/task.js";
import { pendingQuorums } from "../../review/authority.js";
import { inert } from "../../delivery/inert.js";

// What the server writes on an issue. Anyone may be reading, so a failure is named by its status: its message can hold
// the server's paths and a gate's output. Whatever we did not write ourselves goes through `inert`.

const MARK = "<!-- countersign ";

export interface Notice {
  /** Differs for each thing that there is to say. */
  key: string;
  text: string;
}

/** Starts each of our comments. By it, one whose posting got no answer is found again. */
export function markOf(key: string): string {
  return `${MARK}${sha256(key).slice(0, 16)} -->`;
}

export function isOurs(comment: string): boolean {
  return comment.startsWith(MARK);
}

export function started(id: string): string {
  return `Started task ${id}. Once it is approved, its pull request will be linked here.`;
}

export function revising(id: string): string {
  return `Task ${id} is back with its worker.`;
}

export function notStarted({ status }: Failure): string {
  return `No task could be started (\`${status}\`). For the cause: \`countersign triggers\``;
}

export function notTaken({ status }: Failure): string {
  return `This could not be passed on (\`${status}\`). For the cause: \`countersign triggers\``;
}

export function notPushed({ id }: Task, { status }: Failure): string {
  return `Task ${id} is approved, but could not be pushed (\`${status}\`). It will be tried again. For the cause: \`countersign triggers\``;
}

/** For a task that is resting. */
export function noticeOf(task: Task, command: string): Notice | undefined {
  const { id, status, question, approval, push, binding } = task;
  const turn = [id, task.invocations_started, task.revisions.length, task.reviews?.length ?? 0, status].join(" ");
  const notice = (text: string): Notice => ({ key: turn, text });
  if (status === "cancelled") return notice(`Task ${id} was cancelled.`);
  if (task.waiting_for === "approval") {
    const needed = pendingQuorums(task).map(({ quorum, given }) => ` It needs \`${describeQuorum(quorum, given)}\`.`);
    const text = `Task ${id} passed its gates, and waits for approval.${distinct(needed).join("")} To read it: \`countersign diff ${id}\`. To approve it: \`countersign approve ${id} --binding ${String(binding)}\``;
    return { key: `${id} ${String(binding)}`, text };
  }
  if (status === "ok") {
    if (!push?.pull_request || push.binding !== approval?.binding) return undefined;
    return { key: push.commit, text: `Task ${id} is approved, and its change is in ${push.pull_request.url}` };
  }
  if (question !== null) {
    return notice(`Task ${id} has a question:\n\n${block(question)}\n\nTo answer, write \`${command} YOUR ANSWER\`.`);
  }
  const red = status === "gate_failed" && task.verification?.gates.find(({ outcome }) => outcome !== "passed");
  const gate = red ? ` This gate is red:\n\n${block(describeOpenly(red))}\n\n` : " ";
  return notice(
    `Task ${id} stopped (\`${status}\`).${gate}For the cause: \`countersign show ${id}\`. To go on, write \`${command} A HINT\`.`,
  );
}

function block(text: string): string {
  return `\`\`\`text\n${inert(text, 4000)}\n\`\`\``;
}
