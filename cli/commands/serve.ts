import { rmSync } from "node:fs";
import { startControlPlane } from "../../control-plane/server.js";
import type { Bus } from "../../proto/bus/bus.js";
import { MemoryBus } from "../../proto/bus/memory.js";
import { acquireLock, type Lock } from "../../proto/lock.js";
import type { ServerFile } from "../../proto/server-file.js";
import { Failure } from "../../proto/status.js";
import { loadConfig } from "../config.js";
import { createHome, homePath, readHomeFile, variable, writeHomeFile } from "../home.js";
import { SERVER_FILE, serverLock, settingsHash, TEAM_FILE, TOKEN_FILE, variableHashes } from "../local-server.js";
import { ok, print, type Options } from "../output.js";
import { exitSoon, stopOnSignals, whenAborted } from "../shutdown.js";

export interface ServeOptions extends Options {
  host: string;
  port: number;
  background?: boolean;
}

const RUNNER_TOKEN_FILE = "runner-token";

export async function serve(options: ServeOptions): Promise<undefined> {
  createHome();
  const lock = await acquireLock(serverLock(), 500);
  if (!lock) {
    throw new Failure(
      "needs_context",
      `A server already holds ${homePath()}. Stop it with countersign stop, or set another COUNTERSIGN_HOME.`,
    );
  }
  const natsUrl = variable("COUNTERSIGN_NATS_URL");
  let bus: Bus | undefined;
  try {
    bus = natsUrl === undefined ? new MemoryBus() : await connectNats(natsUrl);
    await serveUntilStopped(options, lock, bus);
    return undefined;
  } finally {
    await bus?.close();
    lock.release();
    exitSoon();
  }
}

async function connectNats(url: string): Promise<Bus> {
  const bus = await (await import("../../proto/bus/nats.js")).NatsBus.connect(url);
  await bus.createQueue().catch(async (error: unknown) => {
    await bus.close();
    throw error;
  });
  return bus;
}

async function serveUntilStopped(options: ServeOptions, lock: Lock, bus: Bus): Promise<void> {
  const settings = settingsHash(options.config);
  const { config, path: configPath, keys, variables } = await loadConfig(options.config);
  const stop = stopOnSignals();
  const { host, port, background = false } = options;
  const databaseUrl = variable("COUNTERSIGN_DATABASE_URL");
  const plane = await startControlPlane({
    home: homePath(),
    config,
    configPath,
    databaseUrl,
    bus,
    host,
    port,
    readConfig: async () => (await loadConfig(options.config)).config,
    requestStop: stop.abort.bind(stop),
    serveMcp: async (...exchange) => (await import("../mcp/http.js")).serveMcp(...exchange),
  });
  try {
    const reachable = ["0.0.0.0", "::"].includes(host) ? "127.0.0.1" : host.includes(":") ? `[${host}]` : host;
    const url = `http://${reachable}:${String(plane.port)}`;
    if (databaseUrl) writeHomeFile(TEAM_FILE, "");
    else rmSync(homePath(TEAM_FILE), { force: true });
    writeHomeFile(TOKEN_FILE, await plane.ownerToken(readHomeFile(TOKEN_FILE)));

    // No other process can reach an in-process bus, so the server brings its own runner.
    let running = whenAborted(stop.signal);
    if (bus instanceof MemoryBus) {
      const token = await plane.runnerToken(readHomeFile(RUNNER_TOKEN_FILE));
      writeHomeFile(RUNNER_TOKEN_FILE, token);
      const { runRunner } = await import("../../runner/runner.js");
      running = runRunner({
        folder: homePath("embedded-runner"),
        settings: config.runner,
        bus,
        endpoint: { url, token },
        stopping: stop.signal,
      });
    }

    const file: ServerFile = {
      version: 1,
      url,
      pid: process.pid,
      lock: lock.name,
      background,
      settings,
      keys,
      variables: variableHashes([...keys, ...variables, "DOCKER_HOST"]),
    };
    writeHomeFile(SERVER_FILE, JSON.stringify(file));
    print(
      ok(`Listening on ${url}. The owner's token is in ${homePath(TOKEN_FILE)}.`, { url, pid: process.pid }),
      options,
    );
    await running;
  } finally {
    rmSync(homePath(SERVER_FILE), { force: true });
    await plane.stop();
  }
}
