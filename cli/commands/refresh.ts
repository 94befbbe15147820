import { findCheckout, type Checkout } from "../../git/checkout.js";
import { committedSince } from "../../git/snapshot.js";
import type { RefreshRequest } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { isActive, TaskView, type Phase } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { connect } from "../connect.js";
import { follow, readTask } from "../follow.js";
import { tell, type Options, type Report } from "../output.js";
import { taskReport } from "../render/task.js";
import { seeThrough } from "../review.js";
import { sendSnapshot } from "../snapshot.js";
import { remoteSnapshot } from "../snapshot/remote.js";

interface RefreshOptions extends Options {
  ref?: string;
  detach?: boolean;
}

const BEFORE_THE_GATES: Phase[] = ["plan_check", "work", "audit"];

export async function refresh(prefixes: string[], options: RefreshOptions): Promise<Report> {
  const client = await connect(options, { current: true });
  const named = await Promise.all(prefixes.map((prefix) => readTask(client, prefix, options)));
  const tasks = [...new Map(named.map((task) => [task.id, task])).values()];
  // So that the same command can be repeated after part of a stack has landed.
  const waiting = tasks.some(({ applied }) => !applied) ? tasks.filter(({ applied }) => !applied) : tasks;
  for (const { id } of tasks.filter((task) => !waiting.includes(task))) tell(`Task ${id} is already applied.`);

  const remote = waiting[0]?.remote ?? null;
  const under = waiting.slice(1).map(({ id }) => id);
  const snapshot = await newSnapshot(client, waiting, options.ref, () => findCheckout(process.cwd()));
  let onto: RefreshRequest = { snapshot, under };
  const stack: Replayed[] = [];
  for (const task of waiting) {
    const replayed = await replay(client, task, onto, options);
    stack.push(replayed);
    // One that does not merge or fails the audit is left out, and the rest go on without it.
    if (!replayed.refused && !BEFORE_THE_GATES.includes(replayed.task.phase)) onto = { on: task.id };
  }
  for (const note of stack[0]?.task.notes ?? []) tell(note);

  const reports: Report[] = [];
  for (const { task, refused } of stack) {
    if (refused || options.detach) reports.push(taskReport(task));
    else if (stack.length === 1) reports.push(await seeThrough(client, task, options));
    else reports.push(taskReport(await follow(client, task, options)));
  }
  return summarise(reports, remote !== null);
}

/** An author's checkout holds the change itself, so it is replayed on HEAD, unless part of it may be in HEAD too. */
async function belowOwnChanges(tasks: TaskView[], find: () => Promise<Checkout>): Promise<string | undefined> {
  if (tasks.length === 0) return undefined;
  const checkout = await find();
  for (const { id, base_commit, files } of tasks) {
    const committed = new Set(base_commit ? await committedSince(checkout, base_commit) : []);
    const both = files.map(({ path }) => path).filter((path) => committed.has(path));
    if (both.length === 0) continue;
    throw new Failure(
      "needs_context",
      `HEAD may hold part of task ${id}'s change, in ${listSome(both)}.\nNext: name the commit that it should follow, as in countersign refresh ${id} --ref origin/main`,
    );
  }
  return "HEAD";
}

/** What these tasks are replayed on. The checkout is looked for only if it is needed. */
export async function newSnapshot(
  client: Client,
  tasks: TaskView[],
  typedRef: string | undefined,
  find: () => Promise<Checkout>,
): Promise<Snapshot> {
  const remote = tasks[0]?.remote;
  const own = tasks.filter(({ authored }) => authored);
  const ref = typedRef ?? (await belowOwnChanges(own, find));
  if (remote) return remoteSnapshot(client, remote.name, ref ?? remote.ref);
  return (await sendSnapshot(client, await find(), ref)).snapshot;
}

interface Replayed {
  task: TaskView;
  /** The task is as it was, and its status and message are the refusal's. */
  refused: boolean;
}

/** Returns once the delta is final, lock files included, since the next task's snapshot is its result. */
async function replay(client: Client, { id }: TaskView, onto: RefreshRequest, options: Options): Promise<Replayed> {
  let task: TaskView;
  try {
    task = await client.post(taskPath(id, "/refresh"), onto, TaskView);
  } catch (error) {
    if (!(error instanceof Failure) || error.details.id !== id) throw error;
    const { status, message, details } = error;
    return { task: { ...(await readTask(client, id, options)), ...details, status, message }, refused: true };
  }
  const audited = (now: TaskView): boolean => !isActive(now) || !BEFORE_THE_GATES.includes(now.phase);
  return { task: audited(task) ? task : await follow(client, task, options, audited), refused: false };
}

/** The first task that failed, or else the top of the stack, with all of them under `tasks`. */
function summarise(reports: Report[], isRemote: boolean): Report {
  const tasks = reports.map(({ document }) => document);
  const failed = tasks.filter(({ status }) => status !== "ok");
  const document = { status: "ok" as const, ...(failed[0] ?? tasks.at(-1)), tasks };
  const texts = reports.map(({ text }) => text);
  const good = tasks.filter(({ status }) => status === "ok").map(({ id }) => String(id));
  const blocked = tasks.some(({ stacked_on }) => failed.some(({ id }) => [stacked_on].flat().includes(id)));
  if (blocked && good.length > 0) {
    texts.push(
      `Some of these are stacked on one that failed. To go on without it: countersign refresh ${good.join(" ")}`,
    );
  } else if (good.length > 1) {
    const landing = isRemote
      ? "Push the first, and refresh the rest once it is merged"
      : "Approve each, then apply them in this order";
    texts.push(`${landing}: ${good.join(" ")}`);
  }
  return { document, text: texts.join("\n\n") };
}
