import * as z from "zod";
import { parseBytes, readSource } from "../../proto/document.js";
import { Name, Prose } from "../../proto/fields.js";
import { RemoteName } from "../../proto/remote.js";
import { Rung } from "../../proto/route.js";
import { orJust, spelt } from "../../proto/spellings.js";
import { TaskInput } from "../../proto/task-spec.js";
import { count } from "../../proto/text.js";
import { BatchRequest, refuseOversized, Staffing, SubtaskInput, taskList } from "../../proto/tree.js";
import type { StartOptions } from "../start.js";

/** A goal alone will do. */
const Entry = orJust(
  "goal",
  SubtaskInput.extend({
    name: Name.optional().describe("What `after` calls it. By default `task-N`."),
    repo: RemoteName.optional().describe("A registered repository to work on."),
    ref: Prose.max(1000).optional().describe("What to start from in `repo`."),
  }).refine(({ repo, ref }) => repo !== undefined || ref === undefined, "ref is only for a task with a repo"),
);
export type Entry = z.infer<typeof Entry> & { name: string };

const Entries = taskList(Entry);

/** Its other keys are a task file's, and hold for every task. A list of tasks alone will do. */
export const BatchFile = spelt(
  [Entries],
  (value) => (Array.isArray(value) ? { tasks: value } : value),
  TaskInput.extend({
    goal: Prose.optional().describe("What the batch is for."),
    ...Staffing,
    rung: Rung.optional().describe("The lowest rung that will do, for each task that names no route."),
    repo: RemoteName.optional().describe("A registered repository to work on."),
    ref: Prose.max(1000).optional().describe("What to start from in `repo`."),
    ...BatchRequest.shape,
    tasks: Entries.describe("Each is a goal, or has the keys of a task file."),
  }),
);

export interface Batch extends Omit<BatchRequest, "tasks"> {
  task: TaskInput;
  /** What its keys say in place of flags. */
  options: StartOptions;
  entries: Entry[];
}

export async function readBatchFile(path: string): Promise<Batch> {
  const { name, bytes } = await readSource(path);
  const { tasks, final_gates, separate, rung, repo, ref, ...rest } = parseBytes(name, bytes, BatchFile);
  const { worker, lead, attempts, first_green, budget_usd, ...task } = rest;
  const entries = tasks.map((entry, index) => ({
    ...entry,
    name: entry.name ?? `task-${String(index + 1)}`,
    rung: entry.rung ?? ((entry.worker ?? entry.lead) ? undefined : rung),
  }));
  refuseOversized(entries.map((entry) => entry.name));
  return {
    task: { ...task, goal: task.goal ?? `A batch of ${count(entries.length, "task")}` },
    options: { worker, lead, attempts, firstGreen: first_green, budget: budget_usd, repo, ref },
    entries,
    final_gates,
    separate,
  };
}
