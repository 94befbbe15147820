import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { OWNER } from "../proto/actor.js";
import type { Bus } from "../proto/bus/bus.js";
import type { ServerConfig } from "../proto/config.js";
import { isLoopback } from "../proto/loopback.js";
import { Failure, messageOf } from "../proto/status.js";
import type { Telemetry } from "../proto/telemetry/telemetry.js";
import { addRoutes, type Host } from "./app.js";
import { ensureToken } from "./auth/accounts.js";
import { answerRunners } from "./fleet/requests.js";
import { sweepUntilStopped } from "./fleet/sweeper.js";
import { keepWatch } from "./health/watch.js";
import { Outbound } from "./outbound.js";
import { connectDatabase, type Database } from "./prisma/database.js";
import { Keyring } from "./receipts/keyring.js";
import { Mirrors } from "./remotes/mirrors.js";
import { KEY_VARIABLE, Vault } from "./remotes/vault.js";
import { keepSummarising } from "./reports/loop.js";
import { Repositories } from "./repos/repositories.js";
import { maskingResults } from "./secrets/results.js";
import { learnSettings } from "./secrets/sources.js";
import { keepMasking } from "./secrets/tails.js";
import type { Services } from "./services.js";
import { ReviewDesk } from "./tasks/desk.js";
import { observe, type Timed } from "./telemetry/observe.js";
import { createApi } from "./transport/api.js";
import { Certificate } from "./transport/certificate.js";
import { listen, type Addresses } from "./transport/listen.js";
import { prepareTriggers, runTriggers } from "./triggers/loop.js";
import { keepUp } from "./upkeep/loop.js";

/** Within the 30 seconds that Kubernetes allows by default. */
const DRAIN_MS = 25_000;

export interface ControlPlaneOptions extends Host {
  /** The caller holds its lock. */
  home: string;
  config: ServerConfig;
  configPath: string;
  /** Without it, the database is embedded in `home`. */
  databaseUrl?: string;
  bus: Bus;
  host: string;
  port: number;
  readConfig: Services["readConfig"];
  telemetry: Telemetry;
}

export interface ControlPlane extends Addresses {
  /** Returns `current` if it still names that principal, and a new token otherwise. */
  ownerToken(current?: string): Promise<string>;
  runnerToken(current?: string): Promise<string>;
  /** Waits a while for a moment when no model call is passing through, unless `cancelled` aborts. */
  finishCalls(cancelled: AbortSignal): Promise<void>;
  stop(): Promise<void>;
}

export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { home, config, configPath, databaseUrl, bus, host, port } = options;
  learnSettings(options);
  const certificate = Certificate.open(config.tls, configPath);
  const vault = new Vault(home, process.env[KEY_VARIABLE]);
  const database = await openDatabase(options);
  const { db } = database;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const api = createApi(config.tls, options.telemetry.log);
  const repositories = new Repositories(db, home, databaseUrl ? "database" : "disk");
  const services: Services = {
    db,
    bus,
    config,
    configPath,
    home,
    localOnly: !databaseUrl && isLoopback(host),
    ownTokens: new Set(),
    readConfig: options.readConfig,
    repositories,
    mirrors: new Mirrors(home),
    vault,
    keyring: new Keyring(vault, home, !databaseUrl || vault.isShared),
    outbound: new Outbound(config.network, home),
    reviewDesk: new ReviewDesk(() => services),
    inFlight: new Set(),
    log: api.log,
    observers: [],
    stopping: stopping.signal,
  };

  await services.keyring.start(db).catch(async (error: unknown) => {
    await database.close();
    throw error;
  });
  let addresses: Addresses;
  let timed: Timed;
  try {
    timed = await observe(api, services, options.telemetry);
    await prepareTriggers(services);
    await addRoutes(api, services, options);
    addresses = await listen(api, { host, port }, certificate);
  } catch (error) {
    await database.close();
    throw error;
  }
  bus.serve(timed(maskingResults(services, answerRunners(services))));
  const sweeping = Promise.all([
    sweepUntilStopped(services),
    keepWatch(services),
    runTriggers(services),
    keepUp(services),
    keepMasking(services),
    keepSummarising(services),
  ]);

  return {
    ...addresses,
    ownerToken: (current) => ensureToken(services, { kind: "user", name: OWNER }, current),
    runnerToken: (current) => ensureToken(services, { kind: "runner", name: "embedded" }, current),
    async finishCalls(cancelled) {
      const deadline = Date.now() + DRAIN_MS;
      while (services.inFlight.size > 0 && !cancelled.aborted && Date.now() < deadline) await sleep(50);
    },
    async stop() {
      stopping.abort();
      await sweeping;
      await services.reviewDesk.idle();
      await api.close();
      await database.close();
    },
  };
}

async function openDatabase({ databaseUrl, home }: ControlPlaneOptions): Promise<Database> {
  if (databaseUrl) {
    // With no probes, a query to a host that has gone would wait for its reply for ever.
    const patience = { connectionTimeoutMillis: 30_000, keepAlive: true, keepAliveInitialDelayMillis: 10_000 };
    return connectDatabase({ connectionString: databaseUrl, ...patience }, { replica: true });
  }
  const { openEmbeddedDatabase } = await import("./prisma/embedded.js");
  const folder = join(home, "database");
  return openEmbeddedDatabase(folder).catch((error: unknown) => {
    if (error instanceof Failure) throw error;
    // PGlite's own message is often only "Aborted()".
    const next = "free some disk or memory, or restore that folder from a backup; moving it aside starts an empty one";
    throw new Failure("transport_error", `Cannot open the database in ${folder}: ${messageOf(error)}\nNext: ${next}`);
  });
}
