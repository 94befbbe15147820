import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../proto/client.js";
import { RunnerList, type RunnerView } from "../../proto/fleet.js";
import { Failure } from "../../proto/status.js";
import { clip, count } from "../../proto/text.js";
import { connect } from "../connect.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { ago } from "../render/units.js";
import { confirm, type Confirming } from "../terminal/confirm.js";
import { renderJobs } from "./jobs.js";

const POLL_MS = 1000;

export async function list(options: Options): Promise<Report> {
  const { runners } = await (await connect(options)).get("/runners", RunnerList);
  if (runners.length === 0) {
    return ok("There is no runner.\nNext: countersign admin token create --kind runner NAME", { runners });
  }
  const rows = runners.map(({ name, state, busy, slots, memory_mb, platform, labels, host, release, last_seen_at }) => [
    name,
    state,
    `${String(busy)}/${String(slots ?? "?")}`,
    memory_mb === null ? "-" : `${(memory_mb / 1024).toFixed(1)} GB`,
    [platform ?? [], labels].flat().join(" ") || "-",
    host ?? "-",
    release ?? "-",
    last_seen_at ? ago(last_seen_at) : "never",
  ]);
  const text = renderTable([["RUNNER", "STATE", "BUSY", "MEMORY", "LABELS", "HOST", "RELEASE", "SEEN"], ...rows]);
  return { ...ok(`${count(runners.length, "runner")}.`, { runners }), text };
}

/** The runner as it stands, after `verb` if there is one. */
async function reach(client: Client, name: string, verb?: string): Promise<RunnerView> {
  const { runners } = await (verb
    ? client.post(`/runners/${encodeURIComponent(name)}/${verb}`, {}, RunnerList)
    : client.get("/runners", RunnerList));
  const runner = runners.find((each) => each.name === name.trim());
  if (runner) return runner;
  throw new Failure("needs_context", `There is no runner ${clip(name, 100)}.\nNext: countersign admin runner list`);
}

export async function drain(name: string, options: Options & { wait?: boolean }): Promise<Report> {
  const client = await connect(options);
  let runner = await reach(client, name, "drain");
  if (options.wait && runner.busy > 0) tell(`Waiting for ${name} to finish ${count(runner.busy, "job")}.`);
  while (options.wait && runner.busy > 0) {
    await sleep(POLL_MS);
    runner = await reach(client, name);
    if (!runner.drained && runner.state !== "revoked") {
      throw new Failure(
        "cancelled",
        `${name} was resumed before it had finished.\nNext: countersign admin runner list`,
      );
    }
  }
  const state =
    runner.busy > 0 ? `will finish ${count(runner.busy, "job")}, and claim no more` : "is drained, and holds no work";
  return ok(`The runner ${name} ${state}. To undo that: countersign admin runner resume ${name}`, { runner });
}

const renewal = (name: string): string => `countersign admin token create --kind runner ${name}`;

export async function resume(name: string, options: Options): Promise<Report> {
  const runner = await reach(await connect(options), name, "resume");
  const message =
    runner.state === "revoked"
      ? `The runner ${name} is not drained, but has no token.\nNext: ${renewal(name)}`
      : `The runner ${name} may claim work again.`;
  return ok(message, { runner });
}

export async function revoke(name: string, options: Confirming): Promise<Report> {
  const client = await connect(options);
  const { jobs } = await reach(client, name);
  const work = jobs.length > 0 ? `This work starts again on another runner:\n${renderJobs(jobs)}` : "It holds no work.";
  await confirm(`This ends every token of the runner ${name}, and stops its processes. ${work}`, options, { jobs });
  const runner = await reach(client, name, "revoke");
  return ok(`The runner ${name} is revoked. To bring it back: ${renewal(name)}`, { runner });
}
