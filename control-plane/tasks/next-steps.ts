import type { Task } from "../../proto/task.js";

// The parts that most messages about a task end with.

export function kept({ id, delta }: Task): string {
  return delta?.files.length ? `\nThe work so far is kept: countersign diff ${id}` : "";
}

export function revise({ id, route }: Task, message: string): string {
  return route ? `countersign revise ${id} -m "${message}"` : "change it, and countersign submit it again";
}
