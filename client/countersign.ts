import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { Fingerprint } from "../proto/actor.js";
import * as api from "../proto/api.js";
import { checkEndpoint, Client } from "../proto/client.js";
import { queryString } from "../proto/query-string.js";
import { Envelope } from "../proto/receipt-envelope.js";
import { PushReply, RemoteName, remotePath, RemoteSnapshotReply } from "../proto/remote.js";
import { IdempotencyKey } from "../proto/scheduling.js";
import * as search from "../proto/search.js";
import { Failure, messageOf, refusal } from "../proto/status.js";
import { submitTask } from "../proto/submit-task.js";
import { refusePathsInSubmodules } from "../proto/submodules.js";
import { taskEvents } from "../proto/task-events.js";
import { TASK_ID, taskPath } from "../proto/task-path.js";
import { TaskInput } from "../proto/task-spec.js";
import { TaskView } from "../proto/task.js";
import type { NewTask, PushOptions, Receipt, Task, TaskDetail, TaskEvent, TaskPage, TaskQuery } from "./types.js";

export interface Connection {
  url: string;
  token: string;
  /** A private certificate authority, as PEM. */
  ca?: string;
  /** Send the token over http to another machine. */
  allow_cleartext?: boolean;
  /** FAMILY:MODEL:VARIANT, if a model makes the decisions. */
  fingerprint?: string;
}

export interface Watching {
  /** Stops the watching, and not the task. */
  signal?: AbortSignal;
}

/** A request that is refused, or gets no answer, rejects with a `Failure`. A task that failed is a result. */
export interface Countersign {
  /** Resolves once the task is accepted. It starts once, though a reply is lost. */
  start(task: NewTask): Promise<Task>;
  /** Newest first. */
  list(query?: TaskQuery): Promise<TaskPage>;
  get(id: string): Promise<TaskDetail>;
  /** Resolves when the task ends or next waits for its caller. */
  wait(id: string, options?: Watching): Promise<Task>;
  /** The task's logs from their start, and the task whenever it changes, until `wait` would resolve. */
  follow(id: string, options?: Watching): AsyncIterable<TaskEvent>;
  /** The git patch that this `task.binding` covers, though the task has been revised since. */
  diff(task: Pick<Task, "id" | "delta">, options?: { binary?: boolean }): Promise<Uint8Array>;
  /** In Max the reviewer's final check follows, so `wait` again. */
  approve(id: string, binding: string): Promise<Task>;
  /** Sends the change back to the worker, or answers its question. */
  revise(id: string, message: string): Promise<Task>;
  cancel(id: string): Promise<Task>;
  /** Pushes the approved change as a branch. It is safe to repeat. */
  push(id: string, options?: PushOptions): Promise<Task>;
  /** The signed approval, as `countersign verify` reads it. */
  receipt(id: string): Promise<Receipt>;
}

const ServerUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" });
const Token = z
  .string("must be set")
  .trim()
  .regex(/^[!-~]+$/, "must be one word of ASCII");
const TaskId = z.string().regex(TASK_ID, "must be a task's id");

/** With no argument, to COUNTERSIGN_URL with COUNTERSIGN_TOKEN. Nothing is sent until the first call. */
export function connect(connection?: Connection): Countersign {
  const client = clientOf(connection);
  const decide = async (id: string, action: string, body = {}): Promise<Task> =>
    client.post(taskPath(checkedId(id), action), body, TaskView);
  return {
    start: (task) => start(client, task),
    list: (query = {}) => client.get(`/tasks?${queryString(query)}`, search.TaskPage),
    get: async (id) => client.get(taskPath(checkedId(id)), api.TaskDetail),
    async wait(id, { signal } = {}) {
      const events = taskEvents(checkedId(id), { connect: () => client, signal });
      for (;;) {
        const { done, value } = await events.next();
        if (done) return value;
      }
    },
    async *follow(id, { signal } = {}) {
      for await (const event of taskEvents(checkedId(id), { connect: () => client, logs: true, signal })) {
        if (event.type !== "server_stopping") yield event;
      }
    },
    async diff({ id, delta }, { binary } = {}) {
      if (!delta) throw refusal("The task had no change when it was read.", "pass the task that wait() returns");
      const reply = await client.stream(taskPath(checkedId(id), `/diff?${queryString({ delta, binary })}`));
      return buffer(reply).catch((error: unknown) => {
        throw new Failure("transport_error", `The diff of task ${id} broke off: ${messageOf(error)}.`);
      });
    },
    approve: (id, binding) => decide(id, "/approve", { binding }),
    revise: (id, message) => decide(id, "/revise", { message }),
    cancel: (id) => decide(id, "/cancel"),
    async push(id, options = {}) {
      const { task, notes } = await client.post(taskPath(checkedId(id), "/push"), options, PushReply);
      return withNotes(task, notes);
    },
    receipt: async (id) => client.get(taskPath(checkedId(id), "/receipt"), Envelope),
  };
}

/** The variables count only together, so that their token never goes to another server. */
function clientOf(given: Connection | undefined): Client {
  const { COUNTERSIGN_URL, COUNTERSIGN_TOKEN } = process.env;
  const url = given ? checked("url", ServerUrl, given.url) : checked("COUNTERSIGN_URL", ServerUrl, COUNTERSIGN_URL);
  const token = given ? checked("token", Token, given.token) : checked("COUNTERSIGN_TOKEN", Token, COUNTERSIGN_TOKEN);
  const fingerprint = checked("fingerprint", Fingerprint.optional(), given?.fingerprint);
  // Less any user and password, since messages repeat the URL.
  const { origin, pathname } = new URL(url);
  const endpoint = { url: origin + pathname, token, ca: given?.ca, allowCleartext: given?.allow_cleartext };
  checkEndpoint(endpoint);
  return new Client(endpoint, fingerprint === undefined ? {} : { [api.FINGERPRINT_HEADER]: fingerprint });
}

async function start(client: Client, given: NewTask): Promise<Task> {
  const { repository, ref, idempotency_key, ...staffed } = given;
  const { worker, reviewer, lead, mode, attempts, first_green, budget_usd, ...task } = staffed;
  const key = checked("idempotency_key", IdempotencyKey.optional(), idempotency_key);
  const path = remotePath(checked("repository", RemoteName, repository), "/snapshots");
  const { snapshot, notes, submodules } = await client.post(path, { ref }, RemoteSnapshotReply);
  // The server names any other mistake in them.
  const allowed = TaskInput.shape.allowed_paths.safeParse(task.allowed_paths).data;
  refusePathsInSubmodules(allowed, { submodules }, "registered");
  const request = { task, snapshot, worker, reviewer, lead, mode, attempts, first_green, budget_usd };
  return withNotes(await submitTask(client, request, key), notes);
}

/** The message must not repeat the value, which may be a token. */
function checked<T extends z.ZodType>(name: string, schema: T, value: unknown): z.output<T> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw refusal(`${name}: ${result.error.issues.map(({ message }) => message).join("; ")}.`);
}

function checkedId(id: unknown): string {
  return checked("id", TaskId, id);
}

function withNotes(task: Task, notes: string[]): Task {
  return { ...task, notes: [...task.notes, ...notes] };
}
