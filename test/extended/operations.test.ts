import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { Installation } from "../../scripts/lib/installation.mjs";
import { Team } from "../support/deployments.js";
import { end, freePort, printed } from "../support/servers.js";
import { standIn } from "../support/stand-in.js";

let team, runner, checkout, file;
const call = async (path, json = undefined, init = {}) => (await team.api(path, { json, ...init })).json();
const admin = (...args) => team.server.json(["admin", ...args]);
const start = (...flags) => team.json(["run", "Change a.txt", "--gate", "true", "--detach", ...flags], checkout);
const entries = async (type) =>
  (await team.sql("SELECT document FROM ledger_entry ORDER BY seq"))
    .map(({ document }) => JSON.parse(document))
    .filter((entry) => entry.type === type);

beforeAll(async () => {
  const config = {
    providers: { main: { protocol: "anthropic", base_url: `http://127.0.0.1:${await freePort()}` } },
    routes: {
      haiku: { provider: "main", model: "claude-haiku-4-5", agent: "claude-code" },
      opus: { provider: "main", model: "claude-opus-4-8" },
    },
    budgets: [{ per: "team", every: "month", usd: 100 }],
  };
  team = await Team.start({ config, runner: false });
  runner = await standIn(team);
  checkout = team.repository({ "a.txt": "a\n" });
  file = join(team.server.home, "config.yaml");
});

afterAll(async () => {
  await runner?.bus.close();
  await team?.remove();
});

test("an admin's pause holds work and reviews until it is resumed, and a stored budget then stops a call", async () => {
  await call("/providers/main/pause", { reason: "key rotation" });
  const [work, reviewed] = [await start("--worker", "haiku"), await start("--worker", "haiku", "--reviewer", "opus")];
  const why = 'provider "main" is paused by owner (key rotation) until an admin resumes it.';
  expect((await runner.claim()).type).toBe("ok");
  expect((await admin("queue")).jobs).toMatchObject([{ task: work.id, user: "developer", reason: `The ${why}` }]);
  await expect
    .poll(() => call(`/tasks/${reviewed.id}`))
    .toMatchObject({ status: "ok", message: `Waiting: the ${why}` });

  expect(await admin("budget", "set", "user", "0", "--name", "developer", "--every", "day")).toMatchObject({ code: 0 });
  await call("/providers/main/resume", {});
  await expect
    .poll(() => call(`/tasks/${reviewed.id}`))
    .toMatchObject({
      status: "budget_exceeded",
      message: expect.stringContaining("admin budget set"),
    });
  expect((await runner.claim()).invocation).toBe(`${work.id}-1`);
  await call(`/tasks/${work.id}/cancel`, {});
});

test("a viewer sees only its own budgets, and one from the file cannot be removed", async () => {
  await call("/users", { name: "outsider", grants: [{ repository: "other", role: "viewer" }] });
  const { token } = await call("/tokens", { kind: "user", name: "outsider" });
  const seen = await call("/budgets", undefined, { token });
  expect([seen.budgets, seen.rules]).toMatchObject([[{ per: "team" }], [{ per: "team", source: "file" }]]);
  expect((await call("/budgets/remove", { per: "team", every: "month" })).message).toContain(
    `entry 1 under budgets in ${file}`,
  );
});

test("a drained runner claims nothing, and a revoked one's work can be cancelled from the queue", async () => {
  const about = { host: "builder", release: "1.0.0", slots: 2 };
  for (const instance of ["test", "second"]) await runner.ask({ type: "hello", instance, boot: "first", about });
  expect((await call("/runners")).runners).toMatchObject([
    { state: "online", host: "builder", slots: 4, processes: 2 },
  ]);
  const { id } = await start();
  await call("/runners/runner-1/drain", {});
  expect((await runner.claim()).type).toBe("ok");
  expect((await call("/queue")).jobs).toMatchObject([{ reason: "Every runner is drained or offline." }]);
  await call("/runners/runner-1/resume", {});
  expect((await runner.claim()).type).toBe("claimed");

  expect(await admin("runner", "revoke", "runner-1")).toMatchObject({ code: 2, jobs: [{ task: id }] });
  expect((await call("/runners/runner-1/revoke", {})).runners).toMatchObject([{ state: "revoked", busy: 0 }]);
  expect((await runner.claim()).message).toContain("runner-1 was revoked");
  expect(await admin("queue", "cancel", "--user", "developer", "--yes")).toMatchObject({ cancelled: [id] });
});

test("every replica takes up a reload, and a wrong file changes nothing", async () => {
  const replica = new Installation({
    env: { COUNTERSIGN_NATS_URL: team.nats.url, COUNTERSIGN_DATABASE_URL: team.postgres.url },
  });
  const port = await freePort();
  const process = replica.spawn(["serve", "--port", String(port), "--config", file]);
  try {
    await printed(process, /Listening on/);
    const config = parse(readFileSync(file, "utf8"));
    writeFileSync(file, JSON.stringify({ ...config, judge: "nobody" }));
    expect(await call("/config/reload", {})).toMatchObject({ status: "needs_context" });

    writeFileSync(file, JSON.stringify({ ...config, budgets: [{ per: "task", usd: 7 }], runner: { slots: 9 } }));
    const changes = { changed: ["budgets"], needs_restart: ["runner.slots"] };
    expect(await admin("config", "check")).toMatchObject(changes);
    expect(await admin("config", "reload")).toMatchObject(changes);
    await expect
      .poll(() => call("/budgets", undefined, { url: `http://127.0.0.1:${port}` }))
      .toMatchObject({ task_usd: 7, rules: [{ source: "file" }, { source: "admin" }] });
    expect(await entries("config_reloaded")).toMatchObject([{ data: { ...changes, by: { name: "owner" } } }]);
  } finally {
    await end(process);
    await replica.remove();
  }
});

test("bash completes commands, flags, choices and files, and starts no server", () => {
  const home = join(team.caller.home, "untouched");
  const lines = ["admin run", "admin runner drain --w", "admin budget set --every = d", "admin config check a."];
  const source = `countersign() { "$NODE" "$MAIN" "$@"; }; source <(countersign completion bash)
    for line; do COMP_WORDS=(countersign $line); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
      _countersign countersign "\${COMP_WORDS[COMP_CWORD]}"; echo "\${COMPREPLY[*]}"; done`;
  const env = { HOME: home, COUNTERSIGN_HOME: home, NODE: process.execPath, MAIN: resolve("dist/cli/main.js") };
  const output = execFileSync("/bin/bash", ["--norc", "-c", source, "bash", ...lines], {
    cwd: checkout,
    env,
    encoding: "utf8",
  });
  expect(output).toBe("runner\n--wait\nday\na.txt\n");
  expect(existsSync(join(home, "server.log"))).toBe(false);
});

test("a runner reports itself, and stops with a clear message when it is revoked @slow", async () => {
  team.runner.env.COUNTERSIGN_TOKEN = (await call("/tokens", { kind: "runner", name: "runner-1" })).token;
  const running = team.runner.cli(["runner", "--slots", "3"]);
  await expect
    .poll(() => call("/runners"), { timeout: 120_000 })
    .toMatchObject({ runners: [{ state: "online", slots: 3 }] });
  await call("/runners/runner-1/revoke", {});
  expect(await running).toMatchObject({ code: 2, stderr: expect.stringContaining("runner-1 was revoked") });
});
