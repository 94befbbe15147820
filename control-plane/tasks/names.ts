import { randomBytes } from "node:crypto";
import type { Task } from "../../proto/task.js";

// The ids of a task, and of what it starts.

export const TASK_ID_LENGTH = 12;

export function newTaskId(): string {
  return randomBytes(TASK_ID_LENGTH / 2).toString("hex");
}

/** Invocations, and the deltas that a refresh makes, are numbered in one series. */
export function nextName({ id, invocations_started }: Task): string {
  return `${id}-${String(invocations_started + 1)}`;
}

/** What the id of each of a task's reviews starts with. */
export function reviewPrefix({ id }: Pick<Task, "id">): string {
  return `${id}-review-`;
}

/** The desk's name for looking at a task's children. */
export function tendingName(taskId: string): string {
  return `${taskId}-tend`;
}

/** The id under which a reviewer picks among a task's children. */
export function pickName(task: Task): string {
  return `${reviewPrefix(task)}pick-${String(task.fanout?.epoch)}`;
}

/** The one call from the server that the task waits for. */
export function awaitedCall(task: Task): string | undefined {
  return task.fanout?.state === "awaiting" ? pickName(task) : (task.reviewing ?? task.invocation)?.id;
}
