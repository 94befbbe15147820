import type * as z from "zod";
import type * as api from "../proto/api.js";
import type { GateInput } from "../proto/gate.js";
import type { Envelope } from "../proto/receipt-envelope.js";
import type { PushRequest } from "../proto/remote.js";
import type * as search from "../proto/search.js";
import type { TaskInput } from "../proto/task-spec.js";
import type { TaskView } from "../proto/task.js";
import type { Staffing } from "../proto/tree.js";

// The client's data. Packing writes each of these out in full, so that a user's compiler needs neither zod nor Node's types.

export type Task = TaskView;
export type TaskDetail = api.TaskDetail;
export type TaskPage = search.TaskPage;
export type TaskQuery = Partial<search.TaskQuery>;
export type TaskEvent = Exclude<api.LiveEvent, { type: "server_stopping" }>;
export type PushOptions = z.input<typeof PushRequest>;
export type Receipt = Envelope;

/** A command line, an argument list, or the full form. */
export type Gate =
  string | string[] | ({ argv: string | string[] } & Partial<Omit<z.output<typeof GateInput>, "argv">>);

/** The keys of a task file, with where it runs and who works on it. */
export type NewTask = {
  /** The name of a registered repository. */
  repository: string;
  /** A branch, tag or commit. Without it, the default branch. */
  ref?: string;
  goal: string;
  gates?: Gate[];
  /** A repeat with this key returns the first task. It is refused if the task or the files differ. */
  idempotency_key?: string;
} & Partial<Omit<TaskInput, "version" | "goal" | "gates">> &
  Pick<api.SubmitRequest, keyof typeof Staffing | "reviewer" | "mode">;
