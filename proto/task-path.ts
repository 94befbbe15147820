import { refusal } from "./status.js";

/** A task's id, or the start of one. It can stand in a path as it is. */
export const TASK_ID = /^\w+$/;

/** The same in the API and in the console. */
export function taskPath(id: string, rest = ""): string {
  if (!TASK_ID.test(id)) throw refusal(`"${id}" is not a task's id.`, "countersign list");
  return `/tasks/${id}${rest}`;
}
