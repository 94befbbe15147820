// Who runs what, and when. The test stands in for the runners, until its last part.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { inTurn } from "../../control-plane/fleet/lanes.js";
import { HOLD, script, Team } from "../support/deployments.js";
import { captureRequest } from "../support/requests.js";
import { end, printed } from "../support/servers.js";
import { standIn } from "../support/stand-in.js";

const LIMITS = { max_queued: 14, max_queued_per_user: 12 };

let cs, stand, repo, batcher, loner;
const [open, runners, requests] = [[], [], {}];
beforeAll(async () => {
  cs = await Team.start({ runner: false, config: { fleet: LIMITS, sandbox: { memory_mb: 1024 } } });
  stand = await standIn(cs);
  repo = cs.repository({ "a.txt": "a\n" });
  batcher = cs.caller.env.COUNTERSIGN_TOKEN;
  loner = await cs.token("user", "loner");
  for (const token of [batcher, loner]) {
    const from = { cwd: cs.repository({ "a.txt": "a\n" }), url: cs.server.server().url, token };
    requests[token] = await captureRequest(cs.caller, from, [script(HOLD), "--gate", "true"]);
  }
});
afterEach(async () => {
  for (const id of open.splice(0)) await cs.api(`/tasks/${id}/cancel`, { json: {} });
  for (const each of runners.splice(0)) await each.leave();
});
afterAll(async () => {
  await stand?.bus.close();
  await cs?.remove();
});

const show = async (id) => (await cs.api(`/tasks/${id}`)).json();
const message = async (id) => (await show(id)).message;
const listed = async () => (await (await cs.api("/runners")).json()).runners[0];

async function post(task = {}, { token = batcher, key = undefined } = {}) {
  const request = requests[token];
  const json = { ...request, task: { ...request.task, ...task } };
  const reply = await cs.api("/tasks", { token, json, headers: key ? { "idempotency-key": key } : {} });
  const body = await reply.json();
  if (reply.ok) open.push(body.id);
  return { ...body, http: reply.status, retry: reply.headers.get("retry-after") };
}

async function submit(task?, options?) {
  const reply = await post(task, options);
  expect(reply, reply.message).toMatchObject({ http: 200 });
  return reply.id;
}

async function submitMany(count, task?, options?) {
  const ids = [];
  while (ids.length < count) ids.push(await submit(task, options));
  return ids;
}

async function runner(about = {}) {
  const holder = { instance: randomUUID(), boot: "first" };
  const hello = (news = {}) =>
    stand.ask({ type: "hello", ...holder, about: { slots: 20, platform: "linux/amd64", ...about, ...news } });
  const self = {
    holder,
    hello,
    claim: () => stand.claim(randomUUID(), holder),
    take: async () => (await self.claim()).invocation?.split("-")[0],
    restart: () => ((holder.boot = randomUUID()), hello()),
    leave: () => stand.ask({ type: "goodbye", ...holder }),
  };
  runners.push(self);
  await hello();
  return self;
}

describe("the order", () => {
  test("one person's batch does not block another's single task", async () => {
    const batch = await submitMany(6);
    const { take } = await runner();
    expect([await take(), await take()]).toEqual(batch.slice(0, 2));
    const single = await submit({}, { token: loner });
    expect([await take(), await take()]).toEqual([single, batch[2]]);
  });

  test("no number of urgent backlogs keeps a newcomer from a turn", () => {
    const head = (priority, use, age) => ({ needs: { priority }, use, createdAt: new Date(-age) });
    const [urgent, newcomer] = [head("high", 1, 2), head("normal", 0, 1)];
    expect(inTurn([urgent, newcomer])).toEqual([newcomer, urgent]);
  });

  test("high goes before its user's older work, and low after everyone's", async () => {
    const low = await submit({ priority: "low" }, { token: loner });
    const [normal, high] = [await submit(), await submit({ priority: "high" })];
    const { jobs } = await (await cs.api("/queue")).json();
    expect(jobs.map(({ task }) => task)).toEqual([high, normal, low]);
    const { take } = await runner();
    expect([await take(), await take(), await take(), await take()]).toEqual([high, normal, low, undefined]);
  });
});

describe("the place", () => {
  test("a task waits for a runner with its labels, says so, and holds up nothing else", async () => {
    const [choosy, plain] = [await submit({ runs_on: ["GPU", "linux/arm64"] }), await submit()];
    const common = await runner({ labels: ["gpu"] });
    expect([await common.take(), await common.take()]).toEqual([plain, undefined]);
    await expect.poll(() => message(choosy)).toContain("No runner with gpu and linux/arm64 is online.");

    const special = await runner({ labels: ["gpu"], platform: "linux/arm64" });
    await new Promise((resolve) => stand.bus.onSignal("wanted", special.holder.instance, resolve));
    expect(await special.take()).toBe(choosy);
  });

  test("new work is kept a moment for a free runner that holds its caches", async () => {
    const [warm, cold] = [await runner(), await runner()];
    const first = await submit();
    expect(await warm.take()).toBe(first);
    const second = await submit();
    // The moment lasts until the test ends it.
    const queuedAt = (when) => cs.sql("UPDATE task SET updated_at = now() + $1 WHERE id = $2", [when, second]);
    await queuedAt("1 hour");
    expect(await cold.claim()).toMatchObject({ type: "ok", again_ms: 250 });
    await queuedAt("-2 seconds");
    expect(await cold.take()).toBe(second);
  });

  test("a runner gets no more slots than fit in its memory, and a task says what keeps it", async () => {
    const id = await submit();
    const { hello } = await runner({ memory_capped: true, memory_mb: 3500 });
    expect(await hello()).toMatchObject({ slots: 3 });
    expect(await listed()).toMatchObject({ state: "online", slots: 3, memory_mb: 3500, platform: "linux/amd64" });
    await expect.poll(() => message(id)).toContain("Every slot for it is busy");
    await hello({ memory_mb: 512 });
    expect(await message(id)).toContain("No runner has the memory for one sandbox");
    await hello({ rest: "low_disk" });
    expect([await message(id), (await listed()).state]).toEqual([expect.stringContaining("low on disk"), "low_disk"]);
  });
});

describe("submissions", () => {
  test("a full queue refuses with a time to retry, first to the user who filled it", async () => {
    const first = await submit({}, { key: "before it filled" });
    await submitMany(LIMITS.max_queued_per_user - 1);
    const refused = await post();
    expect(refused).toMatchObject({ http: 429, retry: String(refused.retry_after_seconds) });
    expect(refused.message).toMatch(/fleet.max_queued_per_user[^]*try again in \d+ seconds/);
    expect(await submit({}, { key: "before it filled" })).toBe(first);

    await submitMany(LIMITS.max_queued - LIMITS.max_queued_per_user, {}, { token: loner });
    expect((await post({}, { token: loner })).message).toContain("(fleet.max_queued)");
  });

  test("a key starts one task, however often it is sent, and only for its own user and request", async () => {
    const key = "build 17";
    const ids = await Promise.all(Array.from({ length: 6 }, () => submit({}, { key })));
    expect(new Set(ids).size).toBe(1);
    expect(await post({ goal: "Other" }, { key })).toMatchObject({
      http: 422,
      message: expect.stringContaining(ids[0]),
    });
    expect(await submit({}, { key, token: loner })).not.toBe(ids[0]);
    expect(await cs.sql("SELECT FROM task WHERE state = 'queued'")).toHaveLength(2);
  });

  test("the CLI takes a key, a priority and labels", async () => {
    const flags = ["--detach", "--idempotency-key", "nightly", "--priority", "high", "--runs-on", "gpu"];
    const copy = join(cs.caller.folder, "another-checkout");
    cpSync(repo, copy, { recursive: true });
    const [first, again] = [await cs.run(repo, "true", ...flags), await cs.run(copy, "true", ...flags)];
    open.push(first.id);
    expect(again).toMatchObject({ code: 0, id: first.id, priority: "high", runs_on: ["gpu"] });

    expect((await cs.caller.cli(["show", first.id])).stdout).toMatch(/^Priority +high\nRuns on +gpu$/m);

    const follower = cs.caller.spawn(["wait", first.id]);
    await printed(follower, /Waiting for a runner\. No runner with gpu is online\./);
    await end(follower);
    expect(await show(first.id)).toMatchObject({ queue_reason: "No runner with gpu is online." });
  });
});

describe("losses", () => {
  const skipWaits = () => cs.sql("UPDATE task SET not_before = now() - interval '1 second' WHERE state = 'queued'");

  test("a task that kills runners waits longer each time, then is set aside alone", async () => {
    const [killer, neighbour] = await submitMany(2);
    const host = await runner();
    for (let losses = 0; losses < 2; losses++) {
      expect([await host.take(), await host.take()]).toEqual([killer, neighbour]);
      await host.restart();
    }
    expect(await message(killer)).toBe("Waiting 3 seconds to try again: its runner restarted.");

    await skipWaits();
    expect([await host.take(), await host.take()]).toEqual([killer, undefined]);
    await host.restart();
    expect(await message(killer)).toContain("Waiting 15 seconds");
    expect(await host.take()).toBe(neighbour);
    const second = await runner();
    expect(await second.take()).toBeUndefined();

    await skipWaits();
    await expect.poll(second.take).toBe(killer);
    await second.restart();
    expect(await show(killer)).toMatchObject({
      status: "sandbox_unavailable",
      attempt: 1,
      message: expect.stringContaining("set aside, since 4 runners went down"),
    });
    expect(await show(neighbour)).toMatchObject({ state: "running", attempt: 1 });
  });

  test("a runner that says nothing of itself gets a suspect, but not two", async () => {
    const suspects = await submitMany(2);
    const host = await runner();
    for (let losses = 0; losses < 2; losses++) {
      expect([await host.take(), await host.take()]).toEqual(suspects);
      await host.restart();
    }
    await host.leave();
    await skipWaits();
    const old = { instance: "older", boot: "first" };
    await stand.ask({ type: "hello", ...old });
    runners.push({ leave: () => stand.ask({ type: "goodbye", ...old }) });
    const take = async () => (await stand.claim(randomUUID(), old)).invocation?.split("-")[0];
    expect([await take(), await take()]).toEqual([suspects[0], undefined]);
  });

  test("a runner that says nothing of itself still works, and one that cannot be read is refused by name", async () => {
    const id = await submit();
    await stand.ask({ type: "hello", instance: "old", boot: "first" });
    expect(await stand.claim(randomUUID(), { instance: "old" })).toMatchObject({ invocation: `${id}-1` });
    await cs.sql("UPDATE runner_process SET seen_at = now() - interval '1 hour' WHERE instance = 'old'");
    const next = await submit();
    await expect.poll(() => message(next)).toContain("Every slot for it is busy");
    await stand.ask({ type: "goodbye", instance: "old", boot: "first" });
    const refusal = await stand.bus.request({ version: 2, token: stand.token, request: {} });
    expect(refusal).toMatchObject({ type: "refused", message: expect.stringContaining("the runner runner-1") });
  });
});

describe("a real runner", () => {
  afterEach(() => end(cs.runnerProcess, "SIGINT"));

  async function drainWithOneRunning() {
    await cs.startRunner();
    const id = await submit();
    await cs.logged(id, "started");
    const exited = once(cs.runnerProcess, "exit");
    cs.runnerProcess.kill("SIGTERM");
    await expect.poll(async () => (await listed()).state).toBe("draining");
    return { id, exited };
  }

  test("finishes its work after a SIGTERM, and claims no more", async () => {
    const { id, exited } = await drainWithOneRunning();
    const late = await submit();
    expect(await cs.release(exited)).toEqual([0, null]);
    const states = await cs.sql("SELECT id, state FROM invocation WHERE task_id = ANY($1) ORDER BY queued_at", [
      [id, late],
    ]);
    expect(states.slice(0, 2)).toEqual([
      { id: `${id}-1`, state: "finished" },
      { id: `${late}-1`, state: "queued" },
    ]);
  });

  test("hands its work back after a second, at no cost to the task", async () => {
    const { id, exited } = await drainWithOneRunning();
    cs.runnerProcess.kill("SIGTERM");
    expect(await exited).toEqual([0, null]);
    expect(await show(id)).toMatchObject({ state: "queued", attempt: 1, delayed: false });
    expect(await cs.runner.containers()).toEqual([]);
  });

  test("clears its caches when it is low on disk, then claims nothing, and says what it is", async () => {
    await cs.startRunner();
    const withSetup = cs.repository({ ".countersign.yaml": "setup: touch /tmp/installed" });
    expect(await cs.run(withSetup, "touch b")).toMatchObject({ status: "ok" });
    await end(cs.runnerProcess, "SIGINT");
    expect(await cs.runner.layers()).toHaveLength(1);

    const config = join(cs.runner.home, "hungry.yaml");
    writeFileSync(config, "runner: { min_free_mb: 2000000000, labels: [gpu], slots: 2 }");
    cs.runnerProcess = cs.runner.spawn(["runner", "--config", config]);
    await printed(cs.runnerProcess, /Ready/);
    await expect.poll(listed).toMatchObject({ state: "low_disk", labels: ["gpu"], slots: 2 });
    expect(await cs.runner.layers()).toEqual([]);
    const id = await submit();
    await expect.poll(() => message(id)).toContain("Every runner is low on disk");
  });
});
