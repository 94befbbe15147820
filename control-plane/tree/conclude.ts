import { wantsAnswer } from "../../proto/kind.js";
import { Failure, splitNext } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import type { Fanout, Needs, Part } from "../../proto/tree.js";
import { sealAuthored } from "../evidence/authored.js";
import { storeDelta } from "../evidence/deltas.js";
import { revisersOf } from "../review/authority.js";
import type { Services } from "../services.js";
import { openSnapshot } from "../tasks/intake/basis.js";
import type { Combined, Rested } from "../tasks/lifecycle/fanning.js";
import { findTask } from "../tasks/lookup.js";
import { nextName } from "../tasks/names.js";
import { closeOpenCalls } from "../tasks/transaction.js";
import { combine, Conflict } from "./combine.js";
import { hear } from "./council/hear.js";
import { decide, withProblems } from "./decide.js";
import { allPassed, unfinished } from "./explain.js";
import { pick } from "./pick.js";
import type { Progress } from "./schedule.js";
import type { Standing } from "./standing.js";
import { respec, unmetNeeds } from "./whole.js";

// What a task makes of its children, once none of them is at work.

export interface Rest {
  task: Task;
  fanout: Fanout;
  progress: Progress[];
  /** Oldest first, which puts each after those that it started from. */
  children: Standing[];
  signal: AbortSignal;
}

export async function conclude(services: Services, rest: Rest): Promise<void> {
  const { task, fanout, progress, children, signal } = rest;
  const live = progress.filter(({ outcome }) => outcome !== "dropped");
  const green = new Set(live.filter(({ outcome }) => outcome === "passed").map(({ child }) => child));
  const passed = children.filter((child) => green.has(child));
  const enough = fanout.strategy === "best_of" ? passed.length > 0 : passed.length === live.length;
  if (!enough) return settle(services, rest, unfinished(task, progress));
  if (fanout.council && fanout.council.stage !== "done") return hear(services, rest, fanout.council);
  if (fanout.strategy === "separate") return settle(services, rest, allPassed(task, progress));

  const tasks: Task[] = [];
  for (const { id } of passed) tasks.push(await findTask(services.db, id));
  const changes = tasks.filter((child) => !wantsAnswer(child));
  if (changes.length === 0) return settle(services, rest, { status: "ok", message: "" });
  try {
    if (fanout.strategy !== "best_of") {
      const needs = unmetNeeds(task, changes);
      await (needs ? takeOn(services, rest, needs) : adopt(services, rest, changes));
      return;
    }
    const { winner, reason } = await pick(services, task, changes, signal);
    await adopt(services, rest, [winner], { reason, summary: winner.worker_summary });
  } catch (error) {
    if (error instanceof Conflict) return decide(services, task, () => withProblems(fanout, undone(rest, error)));
    if (!(error instanceof Failure)) throw error;
    const { cause, next = "put that right" } = splitNext(error.message);
    const message = `${cause}\nNext: ${next}, then countersign rerun ${task.id}`;
    // The children that failed are no longer what holds it up.
    await settle(services, { ...rest, progress: [] }, { status: error.status, message });
  }
}

function settle(services: Services, { task, fanout, progress }: Rest, ending: Rested["ending"]): Promise<void> {
  const named = (wanted: Progress["outcome"]): string[] =>
    progress.flatMap(({ name, outcome }) => (outcome === wanted ? [name] : []));
  return decide(services, task, async ({ tx }) => {
    await closeOpenCalls(tx, task.id);
    return { type: "rested", epoch: fanout.epoch, ending, failed: named("failed"), asking: named("asking") };
  });
}

/** It is then tended again, and goes on. */
async function takeOn(services: Services, { task, fanout }: Rest, needs: Needs): Promise<void> {
  using opened = await openSnapshot(services, task.snapshot, task.repository_name);
  const spec = await respec(services, opened, task, { ...fanout, needs });
  const { epoch, subtasks } = fanout;
  await decide(services, task, () => ({ type: "replanned", epoch, subtasks, needs, ...spec }));
}

/** What was built on a change that does not merge must be written again too. */
function undone({ progress }: Rest, conflict: Conflict): Map<string, Failure> {
  const above = progress.filter(({ child, outcome }) => outcome === "passed" && child?.on.includes(conflict.subtask));
  const failure = new Failure(conflict.status, `It was built on ${conflict.subtask}, which does not merge.`);
  return new Map([[conflict.subtask, conflict], ...above.map(({ name }): [string, Failure] => [name, failure])]);
}

async function adopt(services: Services, rest: Rest, children: Task[], choice?: Combined["choice"]): Promise<void> {
  const { task, fanout } = rest;
  const sealed = await sealAuthored(services, task, await combine(services, task.snapshot, children));
  await decide(services, task, async (change) => {
    await closeOpenCalls(change.tx, task.id);
    const delta = await storeDelta(change, nextName(change.task), sealed);
    const revised_by = children.flatMap(revisersOf);
    return { type: "combined", epoch: fanout.epoch, delta, parts: children.map(partOf), revised_by, choice };
  });
}

function partOf({ id, parent, route, delta }: Task): Part {
  return {
    name: String(parent?.name),
    task: id,
    route: String(route?.name),
    model: route?.model ?? null,
    worker_delta_hash: String(delta?.worker_delta_hash),
  };
}
