// The two ways to run, behind one face, so that one suite can test both.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import pg from "pg";
import { expect, inject } from "vitest";
import { Installation } from "../../scripts/lib/installation.mjs";
import { end, freePort, printed, startNats, startPostgres } from "./servers.js";

/** A worker that saves its packet, and runs the last script that `script()` put in it. */
export const SCRIPT_ROUTE = {
  agent: "command",
  command: [
    "sh",
    "-c",
    'cat >/tmp/packet; sed -n "s/.*RUN://p" /tmp/packet | tail -n 1 | base64 -d >/tmp/script; exec sh -e /tmp/script',
  ],
};

export const script = (source) => `RUN:${Buffer.from(source).toString("base64")}`;

/** Keeps a worker or a gate busy until the test calls `release`. */
export const HOLD = "echo started; until [ -e /tmp/go ]; do sleep 0.1; done";

/** A task's server-sent events, laid out as `countersign logs` prints them. */
function logText(events) {
  const prefixes = { action: "> ", note: "# ", message: "" };
  let [all, current] = ["", ""];
  const line = (text) => (all += `${all === "" || all.endsWith("\n") ? "" : "\n"}${text}\n`);
  for (const [, data] of events.matchAll(/^data: ?(.*)$/gm)) {
    const { type, invocation, entries } = JSON.parse(data);
    if (type !== "log") continue;
    if (invocation !== current) line(`== ${(current = invocation)}`);
    for (const { kind, text } of entries) {
      if (kind in prefixes) line(prefixes[kind] + text);
      else all += text;
    }
  }
  return all;
}

export const standsBy = ({ Names }) => Names[0].includes("-standby-");

const withDefaults = (config) => ({
  default_worker: "script",
  ...config,
  routes: { script: SCRIPT_ROUTE, ...config?.routes },
});

abstract class Deployment {
  caller: Installation;
  server: Installation;
  runner: Installation;

  repository(files) {
    return this.caller.repository(files);
  }

  json(args, cwd?) {
    return this.caller.json(args, { cwd });
  }

  /** Runs a shell script as the worker. Without a `--gate` among the flags, the gate is `true`. */
  run(cwd, source, ...flags) {
    return this.json(["run", script(source), ...flags, ...(flags.includes("--gate") ? [] : ["--gate", "true"])], cwd);
  }

  async approve(task) {
    expect(task, task.message).toMatchObject({ status: "ok", waiting_for: "approval" });
    return this.json(["approve", task.id, "--binding", task.binding]);
  }

  async land(task, cwd) {
    await this.approve(task);
    const applied = await this.json(["apply", task.id], cwd);
    expect(applied, applied.message).toMatchObject({ code: 0, applied: true });
    return applied;
  }

  async logs(id) {
    return (await this.caller.cli(["logs", id])).stdout;
  }

  async logged(id, text) {
    // Over HTTP, since starting the CLI five times a second takes a whole core from the task.
    const read = async () => logText(await (await this.api(`/tasks/${id}/events?follow=false&logs_after=0`)).text());
    await expect.poll(read).toContain(text);
  }

  /** Lets every `HOLD` in this deployment's sandboxes go on, until `done` settles. */
  async release(done) {
    let settled = false;
    const result = done.finally(() => (settled = true));
    while (!settled) {
      await this.inEverySandbox(["touch", "/tmp/go"]);
      await sleep(300);
    }
    return result;
  }

  /** One may come or go meanwhile, so failures are ignored. */
  async inEverySandbox(Cmd) {
    for (const { Id } of (await this.runner.containers()).filter((each) => !standsBy(each))) {
      const exec = new Docker().getContainer(Id).exec({ Cmd });
      await exec
        .then((created) => created.start({ Detach: true }))
        .then(
          (stream) => stream.resume(),
          () => {},
        );
    }
  }

  /** The engine's record of the sandbox in which the task's worker has printed `started`. */
  async workerSandbox(id) {
    await this.logged(id, "started");
    const find = async () => (await this.runner.containers()).find(({ Names }) => Names[0].includes(`${id}-worker`));
    await expect.poll(find).toBeDefined();
    return new Docker().getContainer((await find()).Id).inspect();
  }

  async killWorkerSandbox(id) {
    await new Docker().getContainer((await this.workerSandbox(id)).Id).kill();
  }

  async noContainerLeft() {
    await expect.poll(async () => (await this.runner.containers()).filter((each) => !standsBy(each))).toEqual([]);
  }

  ownerToken() {
    return readFileSync(join(this.server.home, "token"), "utf8").trim();
  }

  async token(kind, name) {
    return (await this.server.json(["admin", "token", "create", name, "--kind", kind])).token;
  }

  api(
    path,
    { token = this.ownerToken(), json = undefined, headers = {}, url = this.server.server().url, ...init } = {},
  ) {
    const body = json && { method: "POST", body: JSON.stringify(json) };
    const all = {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(json && { "content-type": "application/json" }),
      ...headers,
    };
    return fetch(`${url}/v1${path}`, { ...body, ...init, headers: all });
  }
}

export class Embedded extends Deployment {
  static async start({ config = {}, env = {} } = {}) {
    const deployment = new Embedded();
    deployment.caller = deployment.server = deployment.runner = new Installation({ config: withDefaults(config), env });
    cpSync(inject("emptyDatabase"), join(deployment.server.home, "database"), { recursive: true });
    await deployment.startServer();
    return deployment;
  }

  async startServer() {
    const listed = await this.json(["list"]);
    expect(listed, listed.message).toMatchObject({ code: 0 });
  }

  async killServer() {
    const { pid, url } = this.server.server();
    process.kill(pid, "SIGKILL");
    await expect
      .poll(() =>
        fetch(url).then(
          () => "up",
          () => "down",
        ),
      )
      .toBe("down");
  }

  remove() {
    return this.caller.remove();
  }
}

export class Team extends Deployment {
  postgres;
  nats;
  port;
  serverProcess;
  runnerProcess;

  static async start({ config = {}, env = {}, runner = true, runnerConfig = undefined } = {}) {
    const team = new this();
    [team.postgres, team.nats, team.port] = await Promise.all([startPostgres(), startNats(), freePort()]);
    const bus = { COUNTERSIGN_NATS_URL: team.nats.url };
    const url = { COUNTERSIGN_URL: `http://127.0.0.1:${team.port}` };
    // Only the server has the database and the keys.
    team.server = new Installation({
      config: withDefaults(config),
      env: { ...env, ...bus, COUNTERSIGN_DATABASE_URL: team.postgres.url },
    });
    await team.startServer();
    team.runner = new Installation({
      config: runnerConfig,
      env: { ...url, ...bus, COUNTERSIGN_TOKEN: await team.token("runner", "runner-1") },
    });
    team.caller = new Installation({ env: { ...url, COUNTERSIGN_TOKEN: await team.token("user", "developer") } });
    if (runner) await team.startRunner();
    return team;
  }

  async startServer() {
    this.serverProcess = this.server.spawn(["serve", "--port", String(this.port)]);
    await printed(this.serverProcess, /Listening on/);
  }

  async startRunner() {
    this.runnerProcess = this.runner.spawn(["runner"]);
    await printed(this.runnerProcess, /Ready/);
  }

  killServer() {
    return end(this.serverProcess, "SIGKILL");
  }

  killRunner() {
    return end(this.runnerProcess, "SIGKILL");
  }

  async sql(text, values = []) {
    const client = new pg.Client(this.postgres.url);
    await client.connect();
    try {
      return (await client.query(text, values)).rows;
    } finally {
      await client.end();
    }
  }

  async remove() {
    await end(this.runnerProcess, "SIGINT");
    await end(this.serverProcess, "SIGINT");
    await Promise.all([
      this.postgres.stop(),
      this.nats.stop(),
      ...[this.runner, this.server, this.caller].map((each) => each.remove()),
    ]);
  }
}

export const BOTH = [
  { name: "embedded", kind: Embedded, processes: ["Server"] },
  { name: "team", kind: Team, processes: ["Server", "Runner"] },
];
