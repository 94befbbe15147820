import type { Actor } from "../../proto/actor.js";
import type { Job, Queue, QueueCancelled, QueueQuery } from "../../proto/fleet.js";
import { stateOf, type Task } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { activePauses, statePause } from "../gateway/pauses.js";
import { appendToLedger } from "../ledger/ledger.js";
import { aroundPauses } from "../routing/ladder.js";
import type { Services } from "../services.js";
import { hasAgent } from "../tasks/lifecycle/move.js";
import { changeTask } from "../tasks/transaction.js";
import { stopTree } from "../tree/stop.js";
import { describeLimit } from "./holds.js";
import { findJobs } from "./jobs.js";
import { readProcesses } from "./processes.js";
import { obstacleTo } from "./waiting.js";

export async function readQueue(services: Services, caller: Principal, query: QueueQuery): Promise<Queue> {
  const { db } = services;
  const reasonFor = await explainer(services);
  const jobs: Job[] = [];
  for await (const { job, task } of findJobs(db, caller, "queued", query.repository)) {
    if (query.user === undefined || job.user === query.user) jobs.push({ ...job, reason: reasonFor(task) });
    if (jobs.length === query.limit) break;
  }
  const inState = (state: string): Promise<number> => db.invocation.count({ where: { state, kind: { not: "call" } } });
  return { queued: await inState("queued"), running: await inState("leased"), jobs };
}

/** From how things stand now: a task's own message is only as fresh as the last claim that looked at it. */
async function explainer({ db, config }: Services): Promise<(task: Task) => string | null> {
  const pauses = await activePauses(db);
  const working = await db.invocation.groupBy({ by: ["provider"], where: { state: "leased" }, _count: true });
  const processes = await readProcesses(db);
  return (task) => {
    if (task.delay?.back_off && Date.parse(String(task.delay.until)) > Date.now()) return task.delay.reason;
    const way = hasAgent(task) ? aroundPauses(task, pauses) : undefined;
    if (way && "until" in way) return statePause(way);
    const provider = hasAgent(task) ? (way ?? task).route?.provider : undefined;
    const limit = provider === undefined ? undefined : config.providers[provider]?.concurrency;
    const workers = working.find((each) => each.provider === provider)?._count ?? 0;
    return provider !== undefined && limit !== undefined && workers >= limit
      ? `${describeLimit(provider, limit).replace(/^t/, "T")}.`
      : obstacleTo(task, processes);
  };
}

export async function cancelQueued(services: Services, tasks: string[], by: Actor): Promise<QueueCancelled> {
  const outcome: QueueCancelled = { cancelled: [], spared: [] };
  for (const id of new Set(tasks)) {
    const task = await changeTask(services, id, async (change) => {
      if (stateOf(change.task) !== "queued") return undefined;
      await change.dispatch({ type: "cancelled", by });
      return change.task;
    });
    if (task?.fanout) await stopTree(services, id);
    outcome[task ? "cancelled" : "spared"].push(id);
  }
  const data = { tasks: outcome.cancelled.length, by };
  if (data.tasks > 0) {
    await services.db.$transaction((tx) => appendToLedger(tx, null, [{ type: "queue_cancelled", data }]));
  }
  return outcome;
}
