import { existsSync } from "node:fs";
import type { Client } from "../../proto/client.js";
import { Health, Topic, type Canary, type Check } from "../../proto/health.js";
import { Failure, messageOf } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { loadConfig, type LoadedConfig } from "../config.js";
import { connect, remotePlace } from "../connect.js";
import { homePath } from "../home.js";
import { findServer } from "../local-server.js";
import { chosenContext } from "../login/contexts.js";
import type { Options, Report } from "../output.js";
import { describeCost, sendCanaries, type CanaryOptions } from "./canaries.js";
import { renderChecks, statusOf } from "./render.js";

const PATIENCE_SECONDS = 45;

export async function doctor(routes: string[], options: CanaryOptions & { run?: boolean }): Promise<Report> {
  if (!options.run && (routes.length > 0 || options.budget !== undefined)) {
    throw new Failure("needs_context", "Routes and --budget are for canaries.\nNext: add --run");
  }
  const remote = remotePlace(options) !== undefined;
  const { loaded, checks } = remote ? { checks: [] } : await checkConfig(options);
  const broken = !remote && !loaded;
  let client: Client, health: Health;
  try {
    if (broken && !(await findServer())) throw new Failure("needs_context", "It needs the configuration.");
    client = await connect(options, { current: !broken });
    health = await examine(client);
  } catch (error) {
    const { checkOffline } = await import("./offline.js");
    const server = broken ? new Topic("server").skipped(messageOf(error)) : explain(error, options);
    const unsent = options.run ? [new Topic("canary").skipped("It needs the server.")] : [];
    return report([...checks, server, ...(await checkOffline(loaded, remote)), ...unsent]);
  }
  if (!options.run) return report([...checks, ...health.checks]);

  const sent = await sendCanaries(client, health, routes, options);
  // Who answered bears on pins and on independence.
  const after = await examine(client).catch(() => health);
  return report([...checks, ...after.checks, ...sent.checks], sent.canaries);
}

async function checkConfig({ config }: Options): Promise<{ loaded?: LoadedConfig; checks: Check[] }> {
  const topic = new Topic("configuration");
  try {
    const loaded = await loadConfig(config);
    const message = existsSync(loaded.path) ? loaded.path : `There is no ${loaded.path}, so the defaults hold.`;
    return { loaded, checks: [topic.ok(message)] };
  } catch (error) {
    return {
      checks: [
        topic.failed(
          "needs_context",
          messageOf(error),
          "correct that; docs/reference/configuration.md lists every key",
        ),
      ],
    };
  }
}

async function examine(client: Client): Promise<Health> {
  const signal = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  return client.get("/doctor", Health, signal).catch((error: unknown) => {
    throw signal.aborted
      ? new Failure("timeout", `The server did not answer within ${String(PATIENCE_SECONDS)} s.`)
      : error;
  });
}

function explain(error: unknown, options: Options): Check {
  const context = chosenContext(options);
  const failure = error instanceof Failure ? error : new Failure("transport_error", messageOf(error));
  const fix =
    failure.details.retry === true
      ? "see that PostgreSQL is running, and read the server's log"
      : context
        ? `see that ${context.url} is running, or sign in again: countersign login --server ${context.name}`
        : remotePlace(options)
          ? "check COUNTERSIGN_URL and COUNTERSIGN_TOKEN, and that the server is running"
          : `put that right; the server's log is ${homePath("server.log")}`;
  return new Topic("server").from(failure, fix);
}

function report(checks: Check[], canaries?: Canary[]): Report {
  const tally = (wanted: Check["state"]): number => checks.filter(({ state }) => state === wanted).length;
  const failed = tally("failed") > 0 ? `${count(tally("failed"), "check")} failed` : "No check failed";
  const warned = tally("warning") > 0 ? `, with ${count(tally("warning"), "warning")}` : "";
  const cost = canaries && {
    cost_usd: canaries.reduce<number | null>(
      (sum, { cost_usd }) => (sum === null || cost_usd === null ? null : Math.round((sum + cost_usd) * 1e6) / 1e6),
      0,
    ),
    cost_estimated: canaries.some(({ cost_estimated }) => cost_estimated),
  };
  const message = `${failed}${warned}. ${cost ? `Canaries in all: ${describeCost(cost)}.` : "Nothing was spent."}`;
  return {
    document: { version: 1, status: statusOf(checks), message, checks, canaries, ...cost },
    text: `${renderChecks(checks)}\n\n${message}`,
  };
}
