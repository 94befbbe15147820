import { stateOf, type Task } from "../../proto/task.js";
import type { Db } from "../prisma/database.js";
import { needsOf } from "./lanes.js";
import { fits, hasLabels, readProcesses, type Process } from "./processes.js";

/** Most tasks are claimed sooner, and need no excuse. */
const NOTICED_MS = 1000;

const RESTS: Record<string, string> = { low_disk: "low on disk", no_engine: "without an engine" };

/** Why no runner takes a queued task, if that is more than a lack of slots. */
export function obstacleTo(task: Task, processes: Process[]): string | null {
  const needs = needsOf(task);
  const labelled = processes.filter((process) => hasLabels(process, needs));
  const working = labelled.filter(({ rest }) => rest === null);
  const roomy = working.filter(({ slots }) => slots !== 0);
  const runner = needs.runs_on.length > 0 ? `runner with ${needs.runs_on.join(" and ")}` : "runner";
  if (labelled.length === 0) return `No ${runner} is online.`;
  if (working.length === 0) {
    const rests = new Set(labelled.map(({ rest }) => RESTS[String(rest)] ?? "drained"));
    return `Every ${runner} is ${[...rests].join(", ")} or offline.`;
  }
  if (roomy.length === 0) return `No ${runner} has the memory for one sandbox (runner.memory_mb, sandbox.memory_mb).`;
  if (roomy.some((process) => fits(process, needs))) return null;
  return "Runners went down while they held it, so it waits for one that holds no other such task.";
}

/** A reason for each of these that has been waiting for a runner. It is true now, so it is never stored. */
export async function explainWaits(db: Db, tasks: { task: Task; updatedAt: Date }[]): Promise<Map<string, string>> {
  const waiting = tasks.filter(
    ({ task, updatedAt }) => stateOf(task) === "queued" && Date.now() - updatedAt.getTime() > NOTICED_MS,
  );
  const processes = waiting.length > 0 ? await readProcesses(db) : [];
  return new Map(
    waiting.map(({ task }) => {
      const order = task.placement?.priority === "low" ? "low priority goes last" : "users take turns";
      return [task.id, obstacleTo(task, processes) ?? `Every slot for it is busy, and ${order}.`];
    }),
  );
}
