import { hostname } from "node:os";
import type { Actor } from "../../proto/actor.js";
import type { ServerConfig } from "../../proto/config.js";
import { changesBetween, digestOf, RESTART_KEYS, type Reloaded } from "../../proto/config-changes.js";
import { fileHash } from "../../proto/file-hash.js";
import { Topic, type Check } from "../../proto/health.js";
import { packageVersion } from "../../proto/package.js";
import { Failure } from "../../proto/status.js";
import { isStored } from "../budgets/stored.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Services } from "../services.js";
import { prepareTriggers } from "../triggers/loop.js";
import { Turns } from "../../proto/turns.js";
import { revise } from "./revisions.js";
import { findMissingSecrets } from "./secrets-check.js";

// Takes up the configuration file again, in place, since routes and loops hold `services.config`.

interface State {
  sha256: string;
  needsRestart: string[];
  /** The last reload that this replica has acted on. */
  revision?: number;
  turns: Turns;
}

const states = new WeakMap<ServerConfig, State>();

function stateOf({ config, configPath }: Services): State {
  const state = states.get(config) ?? { sha256: fileHash(configPath), needsRestart: [], turns: new Turns() };
  states.set(config, state);
  return state;
}

function inTurn<T>(services: Services, work: (state: State) => Promise<T>): Promise<T> {
  const state = stateOf(services);
  return state.turns.take(() => work(state));
}

/** Reloads this replica, and has the others do the same. */
export function reload(services: Services, by: Actor): Promise<Reloaded> {
  return inTurn(services, async (state) => {
    const { db, bus } = services;
    const { next, ...reply } = await read(services, state);
    await refuseIfInUse(services, next);
    const { sha256, changed, needs_restart } = reply;
    const revision = await db.$transaction(async (tx) => {
      const number = await revise(tx, "config");
      await appendToLedger(tx, null, [{ type: "config_reloaded", data: { sha256, changed, needs_restart, by } }]);
      return number;
    });
    bus.signal("revised", "config");
    await apply(services, next, reply);
    state.revision = revision;
    return { ...reply, warnings: await findMissingSecrets(services) };
  });
}

/** Acts on a reload that another replica was asked for. */
export function followReloads(services: Services, revision: number): Promise<void> {
  return inTurn(services, async (state) => {
    const { db, log, configPath } = services;
    if (state.revision === undefined) {
      // One that came while this process was starting may be later than the file that it read.
      const where = { subject: "config", changedAt: { gt: new Date(performance.timeOrigin) } };
      state.revision = revision - (await db.revision.count({ where }));
    }
    if (revision <= state.revision) return;
    const entry = { type: "config_followed", data: { host: hostname(), sha256: fileHash(configPath) } };
    try {
      const { next, ...reply } = await read(services, state);
      await apply(services, next, reply);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      log.warn(`This replica keeps its configuration. ${error.message}`);
      entry.type = "config_refused";
    }
    state.revision = revision;
    await db.$transaction((tx) => appendToLedger(tx, null, [entry]));
  });
}

type Reading = Omit<Reloaded, "warnings">;

async function read(services: Services, state: State): Promise<Reading & { next: ServerConfig }> {
  const { config, configPath: path } = services;
  const sha256 = fileHash(path);
  const next = await services.readConfig();
  return { next, path, sha256, previous_sha256: state.sha256, ...changesBetween(digestOf(config), digestOf(next)) };
}

async function refuseIfInUse({ db, config }: Services, { providers }: ServerConfig): Promise<void> {
  const removed = Object.keys(config.providers).filter((name) => !Object.hasOwn(providers, name));
  const user = await db.invocation.findFirst({
    where: { state: { in: ["queued", "leased"] }, provider: { in: removed } },
  });
  if (!user) return;
  throw new Failure(
    "needs_context",
    `Task ${user.taskId} still needs the provider "${String(user.provider)}", so nothing was reloaded.\nNext: keep the provider until that task ends, or countersign cancel ${user.taskId}`,
  );
}

async function apply(services: Services, read: ServerConfig, { sha256, needs_restart }: Reading): Promise<void> {
  const { config, outbound } = services;
  const next = { ...read, ...Object.fromEntries(RESTART_KEYS.map((key) => [key, config[key]])) };
  // First, or a schedule whose times have changed would owe runs for the past.
  await prepareTriggers({ ...services, config: next });
  const budgets = [...next.budgets, ...config.budgets.filter(isStored)];
  for (const key of Object.keys(config)) if (!(key in next)) Reflect.deleteProperty(config, key);
  Object.assign(config, next, { budgets });
  outbound.reconfigure(config.network);
  Object.assign(stateOf(services), { sha256, needsRestart: needs_restart });
}

/** For the doctor. */
export function checkSettings(services: Services): Check {
  const { configPath } = services;
  const { sha256, needsRestart } = stateOf(services);
  const topic = new Topic("server");
  if (fileHash(configPath) !== sha256) {
    return topic.warning(`${configPath} has changed since the server read it.`, "countersign admin config reload");
  }
  return needsRestart.length > 0
    ? topic.warning(`The server still has the old ${needsRestart.join(", ")}.`, "restart the server")
    : topic.ok(`Countersign ${packageVersion()}`);
}
