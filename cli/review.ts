import { buffer } from "node:stream/consumers";
import type { Client } from "../proto/client.js";
import { stillNeeded } from "../proto/quorum.js";
import { taskPath } from "../proto/task-path.js";
import { TaskView } from "../proto/task.js";
import { visible } from "../proto/text.js";
import { connect } from "./connect.js";
import { follow } from "./follow.js";
import { isInteractive, paint, type Options, type Report } from "./output.js";
import { renderPatch } from "./render/patch.js";
import { renderResult, renderReviews, taskReport } from "./render/task.js";

export async function fetchPatch(client: Client, id: string, delta: string | null, binary = false): Promise<Buffer> {
  const query = new URLSearchParams({ binary: String(binary), ...(delta ? { delta } : {}) });
  return buffer(await client.stream(taskPath(id, `/diff?${query.toString()}`)));
}

/** After a review that failed, the server must take up whatever was changed to put that right. */
export function connectToApprove(options: Options, task: () => Promise<TaskView> | TaskView): Promise<Client> {
  return connect(options, { current: async () => (await task()).status !== "ok" });
}

export function approve(client: Client, id: string, binding: string): Promise<TaskView> {
  return client.post(taskPath(id, "/approve"), { binding }, TaskView);
}

export function revise(client: Client, id: string, message: string): Promise<TaskView> {
  return client.post(taskPath(id, "/revise"), { message }, TaskView);
}

/**
 * Follows a task. On a terminal it then shows the change and asks for a verdict, for as long as there is one to give.
 * With `again`, that includes a change whose reviewer gave no verdict.
 */
export async function seeThrough(
  first: Client,
  started: TaskView,
  options: Options,
  { again = false } = {},
): Promise<Report> {
  let task = await follow(first, started, options);
  let approved: string | undefined;
  const open = (): boolean =>
    task.waiting_for === "approval" || (again && (task.phase === "final_check" || (task.answers && !task.approval)));
  while (isInteractive(options) && open() && task.binding && task.binding !== approved) {
    const { ask, choose } = await import("./terminal/prompt.js");
    // The patch is fetched by its delta's name, so the binding that is approved is the one for what was shown.
    if (!task.answers) console.log(`\n${renderPatch(await fetchPatch(await connect(options), task.id, task.delta))}\n`);
    if (task.worker_summary) console.log(`${paint("dim", `The worker says: ${task.worker_summary}`)}\n`);
    console.log(`${renderResult(task)}\n`);
    const needed = stillNeeded(task);
    if (needed.length > 0) console.log(`Still to approve: ${visible(needed.join("; "))}\n`);

    const verdict = task.authored
      ? await choose("[a]pprove or decide [l]ater?", ["approve", "later"])
      : await choose("[a]pprove, [r]evise or decide [l]ater?", ["approve", "revise", "later"]);
    if (verdict === "approve") {
      approved = task.binding;
      const client = await connectToApprove(options, () => task);
      task = await follow(client, await approve(client, task.id, approved), options);
      if (task.waiting_for !== "apply") {
        if (task.binding !== approved && task.waiting_for) console.log(`\n${renderReviews(task.reviews.slice(-1))}`);
        continue;
      }
      if (task.remote) return brief(task);
      if ((await choose("Apply it to this checkout now? [y]es or [n]o?", ["yes", "no"])) !== "yes") return brief(task);
      return (await import("./commands/apply.js")).apply(task.id, options);
    }
    const message = verdict === "revise" ? await ask("What should change?") : undefined;
    if (!message) return brief(task);
    const client = await connect(options, { current: true });
    task = await follow(client, await revise(client, task.id, message), options);
  }
  return taskReport(task);
}

function brief(task: TaskView): Report {
  if (!task.waiting_for) return taskReport(task);
  return {
    document: task,
    text: `Task ${task.id} is waiting for ${task.waiting_for}. ${visible(task.message)}`,
  };
}
