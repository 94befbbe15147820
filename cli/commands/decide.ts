import { Prose } from "../../proto/fields.js";
import { causeOf, Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { isActive, TaskView } from "../../proto/task.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { follow, readTask } from "../follow.js";
import { isInteractive, tell, type Options, type Report } from "../output.js";
import { taskReport } from "../render/task.js";
import * as review from "../review.js";

export async function wait(id: string, options: Options): Promise<Report> {
  const client = await connect(options);
  return review.seeThrough(client, await readTask(client, id, options), options);
}

interface ApproveOptions extends Options {
  binding?: string;
  context?: string;
  detach?: boolean;
}

export async function approve(id: string, options: ApproveOptions): Promise<Report> {
  if (options.context !== undefined) {
    const { readReviewContext, requireSameTask } = await import("../model-boss/context.js");
    const context = await readReviewContext(options.context);
    requireSameTask(context, await readTask(await connect(options), id, options));
  }
  if (options.binding !== undefined) {
    const client = await review.connectToApprove(options, async () => readTask(await connect(options), id, options));
    const task = await review.approve(client, id, options.binding.trim());
    return taskReport(options.detach ? task : await follow(client, task, options));
  }
  if (isInteractive(options)) {
    const client = await connect(options);
    return review.seeThrough(client, await readTask(client, id, options), options, { again: true });
  }
  const message = `Without a terminal, approve needs --binding HASH, which names the exact change that you read.\nNext: countersign show ${id}`;
  throw new Failure("needs_context", message);
}

export async function revise(id: string, options: Options & { message: string; detach?: boolean }): Promise<Report> {
  const message = parseFlag("--message", Prose, options.message);
  const client = await connect(options, { current: true });
  const task = await review.revise(client, id, message);
  return options.detach ? taskReport(task) : review.seeThrough(client, task, options);
}

export async function answer(
  id: string,
  text: string | undefined,
  options: Options & { message?: string; detach?: boolean },
): Promise<Report> {
  const task = await readTask(await connect(options), id, options);
  const asked = task.question !== null || task.children.some(({ outcome }) => outcome === "asking");
  if (!asked || task.status !== "needs_context") {
    const next = isActive(task) ? `wait ${task.id}` : `show ${task.id}`;
    throw new Failure("needs_context", `Task ${task.id} has no open question.\nNext: countersign ${next}`, {
      id: task.id,
    });
  }
  const message = text ?? options.message ?? (await askAtTerminal(task, options));
  if (message === undefined) throw new Failure("needs_context", task.message, { id: task.id });
  return revise(task.id, { ...options, message: parseFlag("The answer", Prose, message) });
}

async function askAtTerminal({ message }: TaskView, options: Options): Promise<string | undefined> {
  if (!isInteractive(options)) return undefined;
  tell(causeOf({ message }));
  return (await import("../terminal/prompt.js")).ask("Your answer?");
}

export async function rerun(
  id: string,
  options: Options & { skipFailed?: boolean; detach?: boolean },
): Promise<Report> {
  const client = await connect(options, { current: true });
  const task = await client.post(taskPath(id, "/rerun"), { skip_failed: options.skipFailed }, TaskView);
  return options.detach ? taskReport(task) : review.seeThrough(client, task, options);
}

export async function cancel(id: string, options: Options): Promise<Report> {
  return taskReport(await (await connect(options)).post(taskPath(id, "/cancel"), {}, TaskView));
}
