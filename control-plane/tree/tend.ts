import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import type { Fanout } from "../../proto/tree.js";
import type { Services } from "../services.js";
import { openSnapshot } from "../tasks/intake/basis.js";
import { isStalled } from "../tasks/lifecycle/fanning.js";
import { findTask } from "../tasks/lookup.js";
import { changeTask } from "../tasks/transaction.js";
import { conclude } from "./conclude.js";
import { decide, withProblems } from "./decide.js";
import { progressOf, startsOf, type Progress, type Start } from "./schedule.js";
import { readChildren } from "./standing.js";
import { startChild } from "./start.js";
import { stopChildren, stopTree } from "./stop.js";

/**
 * Brings a task's children into line with its subtasks. It goes only by what is stored, and each step can be repeated,
 * so a server may die anywhere in it.
 */
export async function tend(services: Services, id: string, signal: AbortSignal): Promise<void> {
  const task = await findTask(services.db, id);
  const { fanout } = task;
  if (!fanout) return;
  // Only once: a separate task that had passed can still be taken further.
  if (fanout.state === "stopping") {
    await stopTree(services, id);
    return changeTask(services, id, (change) => change.dispatch({ type: "stopped" }));
  }
  const children = (await readChildren(services.db, [id])).get(id) ?? [];
  const progress = progressOf(fanout, children);
  if (fanout.state !== "awaiting") {
    if (isStalled(task) && progress.some((each) => isRevived(fanout, each))) {
      await changeTask(services, id, (change) => change.dispatch({ type: "resumed" }));
    }
    return;
  }

  const won = fanout.first_green === true && progress.some(({ outcome }) => outcome === "passed");
  const wanted = new Set(won ? [] : progress.flatMap(({ child, outcome }) => (outcome === "dropped" ? [] : child)));
  const unwanted = children.filter((child) => child.outcome === "running" && !wanted.has(child));
  await stopChildren(
    services,
    id,
    unwanted.map((child) => child.id),
  );
  if (won || !progress.some(({ outcome }) => outcome === "running" || outcome === "pending")) {
    return conclude(services, { task, fanout, progress, children, signal });
  }

  const problems = new Map<string, Failure>();
  const attempt: Attempt = (name, work) =>
    work.catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      problems.set(name, error);
    });
  for (const each of progress) await attempt(each.name, passOnMessages(services, task, each));
  await startAll(services, task, startsOf(fanout, progress, children), attempt, signal);
  if (problems.size > 0) await decide(services, task, () => withProblems(fanout, problems));
}

type Attempt = (name: string, work: Promise<void>) => Promise<void>;

/** Someone has taken up a child that its parent had given up on. */
function isRevived({ failed = [], asking = [] }: Fanout, { name, outcome }: Progress): boolean {
  return (failed.includes(name) || asking.includes(name)) && (outcome === "running" || outcome === "passed");
}

async function passOnMessages(
  services: Services,
  { created_by, member_of, revised_by }: Task,
  progress: Progress,
): Promise<void> {
  const { child, subtask, outcome } = progress;
  const told = subtask.messages.length;
  if (outcome !== "running" || !child || child.told >= told || child.outcome === "running") return;
  await changeTask(services, child.id, async (change) => {
    const message = subtask.messages.slice(change.task.parent?.told).join("\n\n");
    if (message) await change.dispatch({ type: "revised", message, by: created_by, told, member_of, revised_by });
  });
}

async function startAll(
  services: Services,
  task: Task,
  starts: Start[],
  attempt: Attempt,
  signal: AbortSignal,
): Promise<void> {
  if (starts.length === 0) return;
  const { snapshot, repository_name: name, created_by: lead } = task;
  const opening = openSnapshot(services, snapshot, name);
  using _opened = await opening.catch(() => undefined);
  for (const start of starts) {
    signal.throwIfAborted();
    const work = opening.then((opened) => startChild(services, { lead, name, opened }, task, start));
    await attempt(start.subtask.input.name, work);
  }
}
