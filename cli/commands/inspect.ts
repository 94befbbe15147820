import { isUtf8 } from "node:buffer";
import { TaskDetail } from "../../proto/api.js";
import type { LogEntry } from "../../proto/invocation.js";
import { queryString } from "../../proto/query-string.js";
import { TaskPage, TaskQuery } from "../../proto/search.js";
import { taskPath } from "../../proto/task-path.js";
import { visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { readTask, watch, type LogEvent } from "../follow.js";
import { paint, type Options, type Report } from "../output.js";
import { renderDetail } from "../render/detail.js";
import { renderPatch } from "../render/patch.js";
import { renderFlags, renderList } from "../render/task.js";
import { fetchPatch } from "../review.js";

type ListFlags = Partial<Record<"state" | "status" | "repo" | "user" | "before", string>> &
  Partial<Record<"mine" | "open" | "inbox", boolean>> & { limit: number };

export async function list(words: string[], options: Options & ListFlags): Promise<Report> {
  const { limit, mine, open, inbox } = options;
  const { shape } = TaskQuery;
  const filters = queryString({
    ...{ mine, open, inbox },
    q: parseFlag("WORDS", shape.q, words.join(" ").trim() || undefined),
    state: parseFlag("--state", shape.state, options.state),
    status: parseFlag("--status", shape.status, options.status),
    repository: parseFlag("--repo", shape.repository, options.repo),
    user: parseFlag("--user", shape.user, options.user),
    before: parseFlag("--before", shape.before, options.before),
  });
  const { tasks, next } = await (await connect(options)).get(`/tasks?limit=${String(limit)}&${filters}`, TaskPage);
  const document = { version: 1, status: "ok" as const, tasks, next };
  if (tasks.length === 0 && filters) return { document, text: inbox ? "Nothing waits for you." : "No task matches." };
  // A program that reads the table gets only its rows.
  const more = next !== null && process.stdout.isTTY ? `\nFor older ones, add --before ${visible(next)}` : "";
  return { document, text: renderList(tasks) + more };
}

export async function show(id: string, options: Options): Promise<Report> {
  const task = await (await connect(options)).get(taskPath(id), TaskDetail);
  return { document: task, text: renderDetail(task) };
}

export async function diff(id: string, options: Options & { delta?: string; binary?: boolean }): Promise<Report> {
  const client = await connect(options);
  const task = await readTask(client, id, options);
  const delta = options.delta ?? task.delta;
  const patch = await fetchPatch(client, task.id, delta, options.binary);
  const binding = delta === task.delta ? task.binding : null;
  const exact = isUtf8(patch) ? {} : { patch_base64: patch.toString("base64") };
  const document = {
    version: 1,
    status: "ok" as const,
    id: task.id,
    delta,
    binding,
    findings: delta === task.delta ? task.findings : [],
    patch: patch.toString(),
    ...exact,
  };
  if (!options.json && delta === task.delta) {
    for (const flag of renderFlags(task, process.stderr)) process.stderr.write(`${flag}\n`);
  }
  if (options.json || process.stdout.isTTY) return { document, text: options.json ? "" : renderPatch(patch) };
  // A pipe gets the exact bytes, which `git apply` takes.
  process.stdout.write(patch);
  return { document, text: "" };
}

export async function logs(id: string, options: Options & { follow?: boolean }): Promise<Report> {
  const entries: (LogEntry & Pick<LogEvent, "invocation" | "at">)[] = [];
  const onLog = options.json
    ? ({ invocation, at, entries: batch }: LogEvent) =>
        entries.push(...batch.map((entry) => ({ invocation, at, ...entry })))
    : logPrinter();
  const task = await watch(await connect(options), id, options, { onLog }, { follow: options.follow ?? false });
  return { document: { version: 1, status: "ok", id: task.id, entries }, text: "" };
}

function logPrinter(): (event: LogEvent) => void {
  let current = "";
  let midLine = false;
  const line = (text: string): void => {
    process.stdout.write(`${midLine ? "\n" : ""}${text}\n`);
    midLine = false;
  };
  return ({ invocation, entries }) => {
    if (invocation !== current) line(paint("bold", `== ${invocation}`));
    current = invocation;
    for (const { kind, text } of entries) {
      if (kind === "action") line(paint("cyan", `> ${text}`));
      else if (kind === "note") line(paint("dim", `# ${text}`));
      else if (kind === "message") line(visible(text));
      else {
        process.stdout.write(visible(text));
        midLine = !text.endsWith("\n");
      }
    }
  };
}
