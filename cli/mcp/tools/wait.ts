import * as z from "zod";
import type { Client } from "../../../proto/client.js";
import { TaskPage } from "../../../proto/search.js";
import { isActive, type TaskView } from "../../../proto/task.js";
import { clip, count } from "../../../proto/text.js";
import { oneLine } from "../../render/task.js";
import { repositoryOf } from "../../snapshot.js";
import type { Call } from "../call.js";
import { describeTask, headline } from "../replies.js";
import { tool, WaitSeconds } from "../tool.js";
import { getTask, settle } from "../watch.js";
import { asData, lines, use } from "../wording.js";

const MOST = { described: 5, listed: 20, ended: 10 };

export const wait = tool({
  description:
    "Wait until tasks end or need you. They go on running whatever happens to this call. With no ids, it finds your open and latest tasks, as after a restart.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: { ids: z.array(z.string().trim()).max(MOST.listed).optional(), wait_seconds: WaitSeconds },
  async run({ ids = [], wait_seconds }, call) {
    const client = await call.connect();
    if (ids.length === 0) return findOwn(call, client, wait_seconds);
    const tasks = await Promise.all([...new Set(ids)].map((id) => getTask(client, id)));
    return describeAll(await Promise.all(tasks.map((task) => settle(call, task, wait_seconds))));
  },
});

/** One that ended while its caller was away is listed too, or its answer or question would be lost. */
async function findOwn(call: Call, client: Client, seconds?: number): Promise<string> {
  const checkout = await call.checkoutIfAny();
  const root = checkout && repositoryOf(checkout).name;
  const list = async (query: string): Promise<TaskView[]> =>
    (await client.get(`/tasks?mine=true&${query}`, TaskPage)).tasks.filter(
      ({ created_by, repository, remote }) =>
        created_by.fingerprint !== undefined && (root === undefined || remote !== null || repository === root),
    );
  const open = await list("open=true&limit=1000");
  const over = (await list("limit=1000")).filter(({ state }) => state === "ended");
  // A question, or work that a budget or an outage stopped, is still of use to its caller.
  const isStuck = ({ status }: TaskView): boolean => status !== "ok" && status !== "cancelled";
  const ended = [
    ...over.filter(isStuck).slice(0, MOST.ended),
    ...over.filter((task) => !isStuck(task)).slice(0, MOST.ended),
  ];
  const shown = open.slice(0, MOST.listed);
  const tasks = shown.every(isActive) ? await Promise.all(shown.map((task) => settle(call, task, seconds))) : shown;
  const goals = [...tasks, ...ended].map(({ id, goal }) => `${id}: ${clip(oneLine(goal), 80)}`);
  return lines(
    `You have ${count(open.length, "open task")} here${open.length > shown.length ? "; these are the newest" : ""}.`,
    goals.length > 0 && asData(lines(...goals)),
    ...(ended.length > 0
      ? ["The latest that stopped or ended, for which wait with their ids says more:", ...ended.map(headline)]
      : []),
    over.length > ended.length && `The user can list the older ones with countersign list --limit N.`,
    tasks.length > 0 && `Open:\n${describeAll(tasks)}`,
  );
}

function describeAll(tasks: TaskView[]): string {
  const running = tasks.filter(isActive);
  const settled = tasks.filter((task) => !isActive(task));
  const alone = tasks.length === 1;
  const later = [...settled.slice(MOST.described), ...running];
  return lines(
    ...settled.slice(0, MOST.described).map((task) => describeTask(task, { alone })),
    ...later.map(headline),
    later.length > 0 && `Next: ${use("wait", { ids: later.map(({ id }) => id) })}`,
  );
}
