import { readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { Installation } from "../../scripts/lib/installation.mjs";
import { startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { Team } from "../support/deployments.js";
import { end, freePort, printed } from "../support/servers.js";
import { standIn } from "../support/stand-in.js";

let team, provider, runner, checkout, file;
const call = async (path, json = undefined, init = {}) => (await team.api(path, { json, ...init })).json();
const admin = (...args) => team.server.json(["admin", ...args]);
const start = (...flags) => team.json(["run", "Change a.txt", "--gate", "true", "--detach", ...flags], checkout);
const entries = async (type) =>
  (await team.sql("SELECT document FROM ledger_entry ORDER BY seq"))
    .map(({ document }) => JSON.parse(document))
    .filter((entry) => entry.type === type);
const rewrite = (changes) => writeFileSync(file, JSON.stringify({ ...parse(readFileSync(file, "utf8")), ...changes }));

beforeAll(async () => {
  provider = await startProvider(() => ({ text: "Hello" }));
  const config = {
    providers: { main: { protocol: "anthropic", base_url: provider.url } },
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
  provider?.close();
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

test("a budget for a name that matches nothing is refused or warned of, and a removal asks first", async () => {
  const set = (per, name) => call("/budgets", { per, name, every: "day", usd: 50 });
  for (const [per, name] of [
    ["repository", "acme/api"],
    ["repository", "*"],
    ["user", "ann, bob"],
  ]) {
    expect((await set(per, name)).message).toContain(`No ${per} can be named`);
  }
  for (const [per, name] of [
    ["user", "developer"],
    ["repository", basename(checkout)],
  ]) {
    expect(await set(per, name)).not.toHaveProperty("warning");
  }
  await call("/budgets/remove", { per: "repository", name: basename(checkout), every: "day" });
  const key = ["--name", "Developer", "--every", "day"];
  expect((await admin("budget", "set", "user", "1", ...key)).message).toContain('knows no user named "Developer"');
  expect(await admin("budget", "remove", "user", ...key)).toMatchObject({
    code: 2,
    message: expect.stringContaining("This removes the daily budget for the user Developer, of $1.00"),
  });
  expect((await call("/budgets/remove", { per: "user", name: "Developer", every: "day" })).rules).toHaveLength(2);
});

test("a provider's health follows its calls, and a pause sends a running worker back to the queue", async () => {
  const health = async () => (await call("/providers")).providers[0];
  const { id } = await start("--worker", "haiku");
  const worker = await runner.claim();
  const answer = async (reply) => {
    provider.script = () => reply;
    await (await worker.call()).text();
  };
  expect(await health()).toMatchObject({ state: "idle", calls: 0 });
  await answer({ text: "Hello" });
  await answer({ status: 400, message: "A bad request" });
  await expect.poll(health).toMatchObject({ state: "ok", calls: 2, failures: 0 });
  for (let turn = 0; turn < 3; turn++) await answer({ status: 500, message: "Down" });
  await expect.poll(health).toMatchObject({ state: "failing", message: "Its last 3 calls failed (HTTP 500)." });

  await call("/providers/main/pause", { seconds: 7200 });
  expect(await health()).toMatchObject({ state: "paused", paused_until: expect.any(String) });
  await call("/providers/main/pause", {});
  expect(await health()).toMatchObject({ state: "paused", paused_until: null });
  const sent = provider.calls.length;
  await answer({ text: "Hello" });
  await worker.finish({ outcome: "agent_failed", message: "The agent gave up." });
  expect((await call("/queue")).jobs).toMatchObject([{ task: id, reason: expect.stringContaining("paused by owner") }]);
  expect((await call("/canaries", { route: "opus" })).message).toContain("paused by owner");
  expect(provider.calls).toHaveLength(sent);
  await call(`/tasks/${id}/cancel`, {});
});

test("a reload's new routes take work from a paused provider, which then cannot be dropped", async () => {
  const original = readFileSync(file, "utf8");
  const { providers, routes } = parse(original);
  const key_file = join(team.server.folder, "spare.key");
  rewrite({
    providers: { ...providers, spare: { protocol: "anthropic", base_url: provider.url, key_file } },
    routes: { ...routes, second: { ...routes.haiku, provider: "spare" } },
    rules: [{ routes: ["haiku", "second"] }],
  });
  expect(await call("/config/reload", {})).toMatchObject({
    changed: ["providers.spare", "routes.second", "rules"],
    warnings: [expect.stringContaining(key_file)],
  });
  expect((await call("/providers")).providers).toMatchObject([{ state: "paused" }, { state: "no_key" }]);
  writeFileSync(key_file, "a-dummy-key");

  await call("/providers/main/resume", {});
  const { id } = await start();
  expect((await call("/queue")).jobs).toMatchObject([{ route: "haiku" }]);
  await call("/providers/main/pause", {});
  await expect.poll(async () => (await runner.claim()).type).toBe("claimed");
  expect((await call("/runners")).runners[0].jobs).toMatchObject([{ task: id, route: "second" }]);

  writeFileSync(file, original);
  expect((await call("/config/reload", {})).message).toContain(`Task ${id} still needs the provider "spare"`);
  expect((await call("/providers")).providers).toHaveLength(2);
  await call(`/tasks/${id}/cancel`, {});
  await call("/config/reload", {});
  await call("/providers/main/resume", {});
  expect((await call("/providers")).providers).toHaveLength(1);
});

test("a cancellation from the queue asks first, keeps to its limit, and spares what was claimed", async () => {
  const [first, second] = [await start(), await start()];
  expect(await admin("queue", "cancel", "--all", "--limit", "1")).toMatchObject({
    code: 2,
    jobs: [{ task: first.id }],
  });
  await runner.claim();
  expect((await admin("queue", "list", "--repo", basename(checkout))).jobs).toMatchObject([{ task: second.id }]);
  const tasks = [first.id, second.id];
  expect(await call("/queue/cancel", { tasks })).toEqual({ cancelled: [second.id], spared: [first.id] });
  await call(`/tasks/${first.id}/cancel`, {});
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
  const own = join(replica.folder, "own.yaml");
  symlinkSync(file, own);
  const process = replica.spawn(["serve", "--port", String(port), "--config", own]);
  try {
    await printed(process, /Listening on/);
    rewrite({ judge: "nobody" });
    expect(await call("/config/reload", {})).toMatchObject({ status: "needs_context" });

    rewrite({ judge: undefined, budgets: [{ per: "task", usd: 7 }], runner: { slots: 9 } });
    const changes = { changed: ["budgets"], needs_restart: ["runner.slots"] };
    expect(await admin("config", "check")).toMatchObject(changes);
    expect(await admin("config", "reload")).toMatchObject(changes);
    await expect
      .poll(() => call("/budgets", undefined, { url: `http://127.0.0.1:${port}` }))
      .toMatchObject({ task_usd: 7, rules: [{ source: "file" }, { source: "admin" }] });
    const { data } = (await entries("config_reloaded")).at(-1);
    expect(data).toMatchObject(changes);
    await expect.poll(() => entries("config_followed")).toMatchObject([{ data: { sha256: data.sha256 } }]);

    rmSync(own);
    writeFileSync(own, "judge: nobody");
    await call("/config/reload", {});
    await expect.poll(() => entries("config_refused")).toHaveLength(1);
    expect(await call("/budgets", undefined, { url: `http://127.0.0.1:${port}` })).toMatchObject({ task_usd: 7 });
  } finally {
    await end(process);
    await replica.remove();
  }
});

test("each of these actions is in the ledger, with who took it", async () => {
  await call("/keys/rotate", {});
  for (const type of [
    ...["provider_paused", "provider_resumed", "budget_set", "budget_removed", "queue_cancelled"],
    ...["runner_drained", "runner_resumed", "runner_revoked", "config_reloaded", "key_rotated"],
  ]) {
    expect(new Set((await entries(type)).map(({ data }) => data.by.name)), type).toEqual(new Set(["owner"]));
  }
  expect(await call("/ledger/check")).toMatchObject({ broken_at: null });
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
