import { setTimeout as sleep } from "node:timers/promises";
import { DryRun, PauseList, TaskDetail } from "../../proto/api.js";
import { isPassing, type Client } from "../../proto/client.js";
import type { Trial } from "../../proto/report.js";
import { Failure, messageOf } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { isActive, TaskView } from "../../proto/task.js";
import { tell } from "../output.js";
import type { Case } from "./cases.js";

// One route's go at one case.

const POLL_MS = { first: 100, longest: 2000 };
/** For a runner, a paused provider or a server that is away. */
const PATIENCE_MS = 5 * 60_000;

export interface Result {
  task: string | null;
  /** Only `passed` and `failed` say anything of the route. */
  outcome: "passed" | "failed" | "outage" | "over_budget" | "not_run";
  reason: string;
  attempts: number;
  cost_usd: number | null;
  cost_estimated: boolean;
}

export function notRun(reason: string): Result {
  return { task: null, outcome: "not_run", reason, attempts: 0, cost_usd: 0, cost_estimated: false };
}

/** Spends nothing. In Lite wherever policy allows, since no review of the change would follow one of the plan. */
export async function rehearse(client: Client, { path, body }: Case, trial: Trial): Promise<DryRun> {
  const ask = (mode: Trial["mode"]): Promise<DryRun> =>
    client.post(`${path}/dry-run`, { ...body, ...trial, mode }, DryRun);
  return ask("lite").catch(() => ask(undefined));
}

/** However it ends, the task is not left running. */
export async function runTrial(client: Client, { path, body }: Case, trial: Trial, stop: AbortSignal): Promise<Result> {
  let id: string;
  try {
    ({ id } = await client.post(`${path}/tasks`, { ...body, ...trial }, TaskView));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    // With no answer it may have started, and then nobody knows what it spends.
    return { ...notRun(firstLine(error.message)), cost_usd: isPassing(error) ? null : 0 };
  }
  try {
    const ended = await waitFor(client, id, stop);
    if (typeof ended !== "string") return resultOf(ended);
    await client.post(taskPath(id, "/cancel"), {}, TaskView).catch((error: unknown) => {
      // Any other refusal says that it has just ended by itself.
      if (isPassing(error)) throw error;
    });
    const task = await client.get(taskPath(id), TaskDetail);
    if (task.status !== "cancelled") return resultOf(task);
    return { ...resultOf(task), outcome: stop.aborted ? "not_run" : "outage", reason: ended };
  } catch (error) {
    tell(`Task ${id} may still run, within its budget. To stop it: countersign cancel ${id}`);
    return { ...notRun(firstLine(messageOf(error))), task: id, outcome: "outage", cost_usd: null };
  }
}

/** The task once it has ended, or why it is given up. */
async function waitFor(client: Client, id: string, stop: AbortSignal): Promise<TaskDetail | string> {
  let movedAt = Date.now();
  let told = "";
  for (let poll = POLL_MS.first; !stop.aborted; poll = Math.min(poll * 1.2, POLL_MS.longest)) {
    let obstacle: string;
    try {
      const task = await client.get(taskPath(id), TaskDetail);
      if (!isActive(task)) return task;
      obstacle = task.message;
      if (task.state === "running") movedAt = Date.now();
      else if (await outlastsPatience(client, obstacle)) return obstacle;
    } catch (error) {
      if (!isPassing(error)) throw error;
      obstacle = error.message;
    }
    const waited = Date.now() - movedAt;
    if (waited > PATIENCE_MS) return obstacle;
    if (waited > 2 * POLL_MS.longest && obstacle !== told) tell(`Task ${id}: ${(told = obstacle)}`);
    await sleep(poll, undefined, { signal: stop }).catch(() => undefined);
  }
  return "Interrupted.";
}

async function outlastsPatience(client: Client, message: string): Promise<boolean> {
  const { pauses } = await client.get("/pauses", PauseList);
  return pauses.some(
    ({ provider, until }) => message.includes(`"${provider}"`) && Date.parse(until) > Date.now() + PATIENCE_MS,
  );
}

function resultOf(task: TaskDetail): Result {
  const calls = task.model_calls;
  const priced = calls.every(({ cost_micro_usd }) => cost_micro_usd !== null);
  return {
    task: task.id,
    outcome: outcomeOf(task),
    reason: task.status === "ok" ? "The gates passed." : firstLine(task.message),
    attempts: task.attempt,
    // Unlike the task's own figure, this has the calls that a cancel left in flight.
    cost_usd: priced ? calls.reduce((sum, call) => sum + (call.cost_micro_usd ?? 0), 0) / 1e6 : null,
    cost_estimated: calls.some(({ estimated }) => estimated),
  };
}

/** A route fails only by what its worker did with a provider that served it. */
export function outcomeOf({ status, invocations, model_calls }: TaskDetail): Result["outcome"] {
  if (status === "ok") return "passed";
  if (status === "gate_failed" || status === "scope_violation") return "failed";
  if (status === "budget_exceeded") return "over_budget";
  if (status === "cancelled") return "not_run";
  const last = invocations.at(-1);
  const ending = last?.result?.outcome;
  if (status === "provider_unavailable" || ending === undefined) return "outage";
  if (["sandbox_unavailable", "sandbox_lost", "gate_missing"].includes(ending)) return "outage";

  const calls = model_calls.filter(({ invocation }) => invocation === last?.id).map(({ outcome }) => outcome);
  // Our own clock cuts the call that is in flight, unless it was the provider that fell silent.
  const cutByUs = ending === "timeout" && calls.at(-1) === "cut" && calls.at(-2) === "ok";
  return cutByUs || (calls.at(-1) ?? "ok") === "ok" ? "failed" : "outage";
}

export function firstLine(message: string): string {
  return message.replace(/\n.*/s, "");
}
