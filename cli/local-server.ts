import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Done, Problem } from "../proto/api.js";
import { Client } from "../proto/client.js";
import { fileHash } from "../proto/file-hash.js";
import { parseJson } from "../proto/json.js";
import { sha256 } from "../proto/hash.js";
import { lockHolder } from "../proto/lock.js";
import { packagePath } from "../proto/package.js";
import { ServerFile } from "../proto/server-file.js";
import { Failure } from "../proto/status.js";
import { homePath, readHomeFile, variable } from "./home.js";

// Finds, starts and stops the server that holds COUNTERSIGN_HOME.

export const SERVER_FILE = "server.json";
export const TOKEN_FILE = "token";
/** Present when the last server in this home used PostgreSQL. */
export const TEAM_FILE = "uses-postgresql";
export const PATIENCE_MS = 120_000;

export function serverLock(): string {
  return homePath("locks", "server");
}

/** Waits for a server that is starting or stopping. */
export async function findServer(): Promise<ServerFile | undefined> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
    const holder = await lockHolder(serverLock());
    if (holder === undefined) return undefined;
    const server = ServerFile.safeParse(parseJson(readHomeFile(SERVER_FILE) ?? "")).data;
    if (server?.lock === holder) return server;
    await sleep(50);
  }
  throw new Failure(
    "transport_error",
    `A server holds ${homePath()} but does not answer. Its log is ${homePath("server.log")}.`,
  );
}

export function ownerClient({ url }: ServerFile): Client {
  return new Client({ url, token: readHomeFile(TOKEN_FILE) ?? "" });
}

export async function startServer(configFlag: string | undefined): Promise<ServerFile> {
  const log = openSync(homePath("server.log"), "a", 0o600);
  const args = [
    packagePath("dist/cli/main.js"),
    "serve",
    "--background",
    "--json",
    ...(configFlag ? ["--config", resolve(configFlag)] : []),
  ];
  const env = { ...process.env, COUNTERSIGN_HOME: homePath() };
  const child = spawn(process.execPath, args, { cwd: homePath(), env, detached: true, stdio: ["ignore", "pipe", log] });
  child.unref();
  closeSync(log);

  // It prints one document: where it listens, or why it cannot.
  let output = "";
  for await (const chunk of child.stdout?.setEncoding("utf8") ?? []) {
    output += chunk as string;
    if (parseJson(output) !== undefined) break;
  }
  const server = await findServer();
  if (server) return server;
  const problem = Problem.safeParse(parseJson(output)).data;
  if (problem && problem.status !== "ok") throw new Failure(problem.status, problem.message);
  throw new Failure("transport_error", `The server did not start. Its log is ${homePath("server.log")}.`);
}

export async function stopServer(server: ServerFile): Promise<void> {
  await ownerClient(server).post("/server/stop", {}, Done);
  const deadline = Date.now() + PATIENCE_MS;
  while ((await lockHolder(serverLock())) === server.lock) {
    if (Date.now() > deadline) {
      throw new Failure("transport_error", `The server, process ${String(server.pid)}, has not stopped.`);
    }
    await sleep(25);
  }
}

export function npmrcPath(): string {
  return variable("npm_config_userconfig") ?? variable("NPM_CONFIG_USERCONFIG") ?? join(homedir(), ".npmrc");
}

/** `configHash` stands in for that of the configuration file as it now is. */
export function settingsHash(configFlag: string | undefined, configHash?: string): string {
  const path = resolve(configFlag ?? homePath("config.yaml"));
  const hashes = [fileHash(packagePath("dist/.sources")), configHash ?? fileHash(path), fileHash(npmrcPath())];
  return sha256(JSON.stringify([path, ...hashes]));
}

export function variableHashes(names: string[]): ServerFile["variables"] {
  return Object.fromEntries(
    names.map((name) => {
      const value = variable(name);
      return [name, value === undefined ? null : sha256(value)];
    }),
  );
}

/** What has changed since the server started. A key that this shell lacks is no change: the server still has it. */
export function whatChanged(server: ServerFile, configFlag: string | undefined): string | undefined {
  if (!server.background) return undefined;
  if (server.settings !== settingsHash(configFlag)) return "the configuration or the release";
  const now = Object.entries(variableHashes(Object.keys(server.variables)));
  return now.find(
    ([name, hash]) => hash !== server.variables[name] && (hash !== null || !server.keys.includes(name)),
  )?.[0];
}
