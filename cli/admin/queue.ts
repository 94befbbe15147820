import type { Client } from "../../proto/client.js";
import { MOST_JOBS, Queue, QueueCancelled, QueueQuery } from "../../proto/fleet.js";
import { queryString } from "../../proto/query-string.js";
import { Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";
import { confirm, type Confirming } from "../terminal/confirm.js";
import { renderJobs } from "./jobs.js";

const SHOWN = 50;

interface Filters {
  user?: string;
  repo?: string;
}

function read(client: Client, { user, repo }: Filters, limit: number): Promise<Queue> {
  const { shape } = QueueQuery;
  const filters = {
    user: parseFlag("--user", shape.user, user),
    repository: parseFlag("--repo", shape.repository, repo),
  };
  return client.get(`/queue?${queryString({ ...filters, limit })}`, Queue);
}

export async function list(options: Options & Filters & { limit?: number }): Promise<Report> {
  const queue = await read(await connect(options), options, options.limit ?? SHOWN);
  const { queued, running, jobs } = queue;
  const shown = jobs.length < queued ? ` ${String(jobs.length)} shown.` : "";
  const message = `${String(queued)} queued, ${String(running)} running.${shown}`;
  return {
    ...ok(message, queue),
    text: jobs.length > 0 ? `${renderJobs(jobs, { why: true })}\n\n${message}` : message,
  };
}

export async function cancel(options: Confirming & Filters & { all?: boolean; limit?: number }): Promise<Report> {
  if (Boolean(options.all) === ((options.user ?? options.repo) !== undefined)) {
    throw new Failure("needs_context", "Say which queued tasks to cancel.\nNext: give --user or --repo, or else --all");
  }
  const client = await connect(options);
  const { jobs } = await read(client, options, options.limit ?? MOST_JOBS);
  if (jobs.length === 0) return ok("No queued task matches.", { cancelled: [], spared: [] });
  await confirm(
    `${renderJobs(jobs)}\n\nThis cancels ${count(jobs.length, "queued task")} for good. Sealed work is kept.`,
    options,
    { jobs },
  );
  const reply = await client.post("/queue/cancel", { tasks: jobs.map(({ task }) => task) }, QueueCancelled);
  const spared = reply.spared.length > 0 ? ` ${count(reply.spared.length, "task")} had left the queue by then.` : "";
  return ok(`Cancelled ${count(reply.cancelled.length, "task")}.${spared}`, reply);
}
