import { rmSync } from "node:fs";
import { mask } from "../../control-plane/secrets/known.js";
import { learnVariables } from "../../control-plane/secrets/sources.js";
import { startControlPlane, type ControlPlane } from "../../control-plane/server.js";
import type { Bus } from "../../proto/bus/bus.js";
import { MemoryBus } from "../../proto/bus/memory.js";
import type { ServerConfig } from "../../proto/config.js";
import type { Lock } from "../../proto/lock.js";
import { isLoopback } from "../../proto/loopback.js";
import type { ServerFile } from "../../proto/server-file.js";
import { openTelemetry, type Telemetry } from "../../proto/telemetry/telemetry.js";
import { loadConfig, type LoadedConfig } from "../config.js";
import { homePath, readHomeFile, variable, writeHomeFile } from "../home.js";
import { SERVER_FILE, serverLock, settingsHash, TEAM_FILE, TOKEN_FILE, variableHashes } from "../local-server.js";
import { ok, print, tell, type Options } from "../output.js";
import { lockHome } from "../service/lock.js";
import { openServiceLog } from "../service/log.js";
import { serverTerms } from "../service/nats-terms.js";
import { drainOnSignals, exitSoon, whenAborted } from "../service/shutdown.js";

export interface ServeOptions extends Options {
  host: string;
  port: number;
  background?: boolean;
}

const RUNNER_TOKEN_FILE = "runner-token";

export async function serve(options: ServeOptions): Promise<undefined> {
  learnVariables();
  const log = openServiceLog(mask);
  const lock = await lockHome(
    serverLock(),
    `A server already holds ${homePath()}. Stop it with countersign stop, or set another COUNTERSIGN_HOME.`,
  );
  const natsUrl = variable("COUNTERSIGN_NATS_URL");
  let bus: Bus | undefined;
  try {
    await using telemetry = await openTelemetry("server", log);
    const settings = settingsHash(options.config);
    const loaded = await loadConfig(options.config);
    bus = natsUrl === undefined ? new MemoryBus() : await connectNats(natsUrl, loaded);
    await serveUntilStopped(options, { ...loaded, settings }, lock, bus, telemetry);
    return undefined;
  } finally {
    await bus?.close();
    lock.release();
    exitSoon();
  }
}

async function connectNats(url: string, loaded: LoadedConfig): Promise<Bus> {
  const bus = await (await import("../../proto/bus/nats.js")).NatsBus.connect(url, serverTerms(loaded));
  await bus.createQueue().catch(async (error: unknown) => {
    await bus.close();
    throw error;
  });
  return bus;
}

async function serveUntilStopped(
  options: ServeOptions,
  loaded: LoadedConfig & { settings: string },
  lock: Lock,
  bus: Bus,
  telemetry: Telemetry,
): Promise<void> {
  const { config, path: configPath, keys, variables, settings } = loaded;
  const { draining, stop } = drainOnSignals();
  const { host, port, background = false } = options;
  const databaseUrl = variable("COUNTERSIGN_DATABASE_URL");
  const plane: ControlPlane = await startControlPlane({
    home: homePath(),
    config,
    configPath,
    databaseUrl,
    bus,
    host,
    port,
    telemetry,
    readConfig: async () => (await loadConfig(options.config)).config,
    requestStop: stop.abort.bind(stop),
    serveMcp: async (...exchange) => (await import("../mcp/http.js")).serveMcp(plane.localUrl, ...exchange),
  });
  try {
    const { url, localUrl } = plane;
    if (databaseUrl) writeHomeFile(TEAM_FILE, "");
    else rmSync(homePath(TEAM_FILE), { force: true });
    writeHomeFile(TOKEN_FILE, await plane.ownerToken(readHomeFile(TOKEN_FILE)));

    // No other process can reach an in-process bus, so the server brings its own runner.
    let running: Promise<void>;
    if (bus instanceof MemoryBus) {
      const token = await plane.runnerToken(readHomeFile(RUNNER_TOKEN_FILE));
      writeHomeFile(RUNNER_TOKEN_FILE, token);
      const { runRunner } = await import("../../runner/runner.js");
      running = runRunner({
        folder: homePath("embedded-runner"),
        settings: config.runner,
        bus,
        endpoint: { url: localUrl, token },
        telemetry,
        // A laptop that shuts down does not wait, and the work starts again with the server.
        stopping: draining,
      });
    } else {
      running = whenAborted(draining).then(() => plane.finishCalls(stop.signal));
    }

    const file: ServerFile = {
      version: 1,
      url: localUrl,
      pid: process.pid,
      lock: lock.name,
      background,
      settings,
      keys,
      variables: variableHashes([...keys, ...variables, "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"]),
    };
    writeHomeFile(SERVER_FILE, JSON.stringify(file));
    telemetry.monitor?.readiness.start(draining);
    if (!isLoopback(host)) warnIfExposed(config, configPath);
    const consoleUrl = config.public_url ?? url;
    const message = `Listening on ${url}. The owner's token is in ${homePath(TOKEN_FILE)}.\nThe console is at ${consoleUrl}/`;
    print(ok(message, { url, console_url: consoleUrl, pid: process.pid }), options);
    await running;
  } finally {
    rmSync(homePath(SERVER_FILE), { force: true });
    await plane.stop();
  }
}

function warnIfExposed({ tls, public_url }: ServerConfig, configPath: string): void {
  if (tls.cert_file !== undefined || tls.trust_proxy.length > 0 || public_url?.startsWith("https:")) return;
  const next = `in ${configPath}, set tls.cert_file and tls.key_file, or tls.trust_proxy behind a proxy that has TLS`;
  tell(`Warning: other machines can reach this server, and it has no TLS.\nNext: ${next}`);
}
