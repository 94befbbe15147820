import type { Task } from "../../proto/task.js";
import type { Happening } from "../ledger/ledger.js";

/** A change to a task that has committed. */
export interface Committed {
  task: Task;
  happenings: Happening[];
}

/** Hears each change once, on the replica that made it. */
export type Observer = (change: Committed) => void;
