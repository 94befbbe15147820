import pg from "pg";
import { checkBus, checkRoutes, ofAgentsInUse } from "../../control-plane/health/checks.js";
import { NatsBus } from "../../proto/bus/nats.js";
import type { NatsTerms } from "../../proto/bus/nats-connection.js";
import { Topic, type Check } from "../../proto/health.js";
import { clusterOf } from "../../proto/kubernetes-config.js";
import { messageOf } from "../../proto/status.js";
import { checkEngine } from "../../runner/sandbox/docker-health.js";
import type { LoadedConfig } from "../config.js";
import { remoteEndpoint } from "../connect.js";
import { variable } from "../home.js";
import { runnerTerms, serverTerms } from "../service/nats-terms.js";

const DATABASE_MS = 10_000;

/** What this machine can tell with no server, from this shell's variables. */
export async function checkOffline(loaded: LoadedConfig | undefined, remote: boolean): Promise<Check[]> {
  const [databaseUrl, natsUrl] = [variable("COUNTERSIGN_DATABASE_URL"), variable("COUNTERSIGN_NATS_URL")];
  const unknown = (...names: string[]): Check[] => names.map((name) => new Topic(name).skipped("It needs the server."));
  // A server with no NATS runs sandboxes itself, and a client with NATS is a runner.
  const runsSandboxes = remote === (natsUrl !== undefined);
  const terms = (): NatsTerms => {
    const endpoint = remoteEndpoint();
    return endpoint ? runnerTerms(endpoint) : serverTerms(loaded);
  };
  return [
    databaseUrl === undefined ? unknown("database") : await checkDatabase(databaseUrl),
    natsUrl === undefined ? unknown("bus") : await checkBus({ check: () => checkNats(natsUrl, terms()) }),
    runsSandboxes ? await checkOwnEngine(loaded) : unknown("engine", "image"),
    loaded ? checkRoutes({ config: loaded.config, configPath: loaded.path }) : unknown("key", "pin", "reviewer"),
  ].flat();
}

async function checkOwnEngine(loaded: LoadedConfig | undefined): Promise<Check[]> {
  const cluster = loaded && clusterOf(loaded.config.runner);
  if (cluster) return (await import("../../runner/sandbox/kubernetes/health.js")).checkCluster(cluster);
  const checks = await checkEngine(loaded?.config.runner.base_image);
  // Which image and which agents are needed depends on the configuration.
  return loaded ? ofAgentsInUse(loaded.config, checks) : checks.filter(({ check }) => check === "engine");
}

async function checkDatabase(connectionString: string): Promise<Check> {
  const topic = new Topic("database");
  try {
    const client = new pg.Client({ connectionString, connectionTimeoutMillis: DATABASE_MS });
    await client.connect();
    await client.end();
    return topic.ok(`PostgreSQL at ${client.host}:${String(client.port)}`);
  } catch (error) {
    const fix = "start PostgreSQL, or correct COUNTERSIGN_DATABASE_URL";
    return topic.failed("transport_error", `It cannot be opened: ${messageOf(error)}.`, fix);
  }
}

async function checkNats(url: string, terms: NatsTerms): Promise<string> {
  const bus = await NatsBus.connect(url, terms);
  return bus.check().finally(() => bus.close());
}
