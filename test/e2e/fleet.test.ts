// The control plane on PostgreSQL and NATS, with the test itself in the runner's place.
import { randomUUID } from "node:crypto";
import { connect } from "nats";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { WORK_STREAM } from "../../proto/bus/nats.js";
import { eventsOf, startProvider } from "../../scripts/lib/scripted-provider.mjs";
import { HOLD, Team } from "../support/deployments.js";
import { filesOf } from "../support/files.js";
import { captureOf } from "../support/random-trees.js";
import { end } from "../support/servers.js";
import { CHANGE, GREEN, MODEL, REQUEST, result, standIn } from "../support/stand-in.js";

const KEY = "dummy-provider-key";

let cs, provider, bus, token, ask, claim, repo;
const open = [];
beforeAll(async () => {
  provider = await startProvider(() => ({ text: "Hello." }));
  const route = { agent: "claude-code", provider: "scripted", model: MODEL };
  cs = await Team.start({
    runner: false,
    env: { TEST_KEY: KEY },
    config: {
      providers: { scripted: { protocol: "anthropic", base_url: provider.url, key_env: "TEST_KEY" } },
      routes: { haiku: route, unpriced: { ...route, model: "home-made" } },
    },
  });
  ({ bus, token, ask, claim } = await standIn(cs));
  repo = cs.repository({ "a.txt": "a\n" });
});
afterEach(async () => {
  for (const id of open.splice(0)) await cs.api(`/tasks/${id}/cancel`, { json: {} });
  provider.calls.length = 0;
  provider.script = () => ({ text: "Hello." });
});
afterAll(async () => {
  provider?.close();
  await bus?.close();
  await cs?.remove();
});

const show = async (id) => (await cs.api(`/tasks/${id}`)).json();

async function submit(...flags) {
  const { id } = await cs.json(["run", "Work", "--gate", "true", "--worker", "haiku", "--detach", ...flags], repo);
  open.push(id);
  return id;
}

async function leased(...flags) {
  const id = await submit(...flags);
  return { id, ...(await claim()) };
}

async function gated() {
  const worker = await leased();
  await worker.upload(CHANGE);
  await worker.finish();
  await (await claim()).finish({ gates: [GREEN] });
  return show(worker.id);
}

describe("leases", () => {
  test("of twenty claims at once, one wins; repeating it changes nothing", async () => {
    const id = await submit();
    const winners = (await Promise.all(Array.from({ length: 20 }, () => claim()))).filter(
      ({ type }) => type === "claimed",
    );
    expect(winners).toHaveLength(1);
    const next = await submit();
    expect(await claim(winners[0].lease)).toMatchObject({ invocation: `${id}-1` });
    const lease = randomUUID();
    expect(await Promise.all([claim(lease), claim(lease), claim(lease)])).toMatchObject(
      Array(3).fill({ invocation: `${next}-1` }),
    );
  });

  test("a second capture, log batch or result changes nothing", async () => {
    const worker = await leased();
    const log = {
      type: "log",
      lease: worker.lease,
      sequence: 0,
      batch: { version: 1, entries: [{ kind: "output", text: "once\n" }] },
    };
    for (const capture of [CHANGE, captureOf([["other", { mode: "100644", content: "x" }]])]) {
      expect((await worker.upload(capture)).status).toBe(200);
      await ask(log);
    }
    expect([await worker.finish(), await worker.finish()]).toMatchObject([{ type: "ok" }, { type: "ok" }]);
    expect(await show(worker.id)).toMatchObject({
      files: [{ path: "a.txt" }],
      invocations: [{ kind: "worker" }, { kind: "verifier" }],
    });
    expect((await cs.logs(worker.id)).match(/once/g)).toHaveLength(1);
  });

  test("a lease is of no use to another runner, and a user's token cannot claim", async () => {
    const { lease, get } = await leased();
    const other = await cs.token("runner", "runner-2");
    expect(await ask({ type: "result", lease, result: result() }, other)).toMatchObject({ type: "stale" });
    expect((await get("manifest", other)).status).toBe(410);
    for (const wrong of [cs.ownerToken(), "cst_unknown"]) {
      expect(await ask({ type: "heartbeat", lease }, wrong)).toMatchObject({ type: "refused" });
    }
    expect(await bus.request({ version: 2 })).toMatchObject({
      type: "refused",
      message: expect.stringContaining("cannot read"),
    });
  });

  test("queued work is announced again after its stream is deleted", async () => {
    await submit();
    const nats = await connect({ servers: cs.nats.address, user: "fleet", pass: "p@ss" });
    await (await nats.jetstreamManager()).streams.delete(WORK_STREAM);
    await nats.close();
    await bus.nextAnnouncement(AbortSignal.timeout(60_000));
    expect(await claim()).toMatchObject({ type: "claimed" });
  });

  test("a verifier's word is no evidence unless it covers the task's own gates", async () => {
    const worker = await leased();
    await worker.upload(CHANGE);
    await worker.finish({ gates: [GREEN] });
    const verifier = await claim();
    expect([(await verifier.upload(CHANGE)).status, (await verifier.call()).status]).toEqual([403, 403]);
    await verifier.finish({ gates: [{ ...GREEN, argv: ["echo"] }] });
    expect(await show(worker.id)).toMatchObject({ status: "sandbox_unavailable", binding: null });
  });
});

describe("stored evidence", () => {
  const tamper = (sql, values) =>
    cs.sql("SET session_replication_role = replica; " + sql.replaceAll("$1", `'${values}'`));

  test("the database refuses to change a ledger entry, a manifest or a sealed delta", async () => {
    await gated();
    for (const sql of [
      "UPDATE ledger_entry SET hash = ''",
      "DELETE FROM ledger_entry",
      "UPDATE invocation SET manifest = ''",
      "UPDATE delta SET pack = ''",
    ]) {
      await expect(cs.sql(sql)).rejects.toThrow("is not allowed");
    }
  });

  test.each([
    ["delta", `UPDATE delta SET document = replace(document, 'a.txt', 'z.txt') WHERE task_id = $1`],
    ["goal", `UPDATE task SET document = replace(document, '"goal":"Work"', '"goal":"Other"') WHERE id = $1`],
    ["gate record", `UPDATE task SET document = replace(document, '"duration_ms":1', '"duration_ms":2') WHERE id = $1`],
  ])("a %s edited after approval is approval_stale, and nothing is written", async (_, sql) => {
    const task = await gated();
    await cs.approve(task);
    await tamper(sql, task.id);
    const before = filesOf(repo);
    expect(await cs.json(["apply", task.id], repo)).toMatchObject({ code: 4, status: "approval_stale" });
    expect(filesOf(repo)).toEqual(before);
  });

  test("the ledger's check finds the entry that was edited", async () => {
    await submit();
    expect(await cs.json(["admin", "ledger", "check"])).toMatchObject({ code: 0 });
    await tamper("UPDATE ledger_entry SET document = replace(document, 'runner-1', 'runner-9') WHERE seq = $1", 2);
    expect(await cs.json(["admin", "ledger", "check"])).toMatchObject({ code: 4, broken_at: 2 });
  });
});

describe("the gateway", () => {
  const calls = async (id) => (await show(id)).model_calls;

  test("adds the key, and passes unknown fields and beta values untouched", async () => {
    const body = `{"model":"${MODEL}", "max_tokens":9,"messages":[],"new_field":{"n":12345678901234567890}}`;
    await (
      await (await leased()).call(body, { headers: { "anthropic-beta": "unknown-2099", "x-api-key": "from-sandbox" } })
    ).text();
    expect(provider.calls).toMatchObject([
      { url: "/v1/messages?beta=true", raw: body, headers: { "anthropic-beta": "unknown-2099", "x-api-key": KEY } },
    ]);
    expect(
      Object.keys(provider.calls[0].headers).filter((name) => /authorization|countersign|encoding/.test(name)),
    ).toEqual([]);
  });

  test("charges the same streamed or not, with cached tokens at their own rates", async () => {
    const { id, call } = await leased();
    const usage = { input_tokens: 4, cache_read_input_tokens: 2455, output_tokens: 23 };
    const written = {
      ...usage,
      cache_creation_input_tokens: 3000,
      cache_creation: { ephemeral_5m_input_tokens: 1000, ephemeral_1h_input_tokens: 2000 },
    };
    for (const [stream, reported] of [
      [true, usage],
      [false, usage],
      [true, written],
    ]) {
      provider.script = () => ({ text: "Hello.", usage: reported });
      await (await call({ ...REQUEST, stream })).text();
    }
    // 4 × $1 + 2,455 × $0.10 + 23 × $5 a million, rounded up; then 1,000 × $1.25 and 2,000 × $2 more.
    expect((await calls(id)).map(({ cost_micro_usd }) => cost_micro_usd)).toEqual([365, 365, 5615]);
    expect((await calls(id))[2].tokens).toEqual({
      input: 4,
      output: 23,
      cache_read: 2455,
      cache_write_5m: 1000,
      cache_write_1h: 2000,
    });
  });

  test("prices the model that answered, and never takes an unknown price for zero", async () => {
    const haiku = await leased();
    provider.script = () => ({ text: "Hello.", model: "claude-opus-4-8" });
    await (await haiku.call()).text();
    expect(await calls(haiku.id)).toMatchObject([
      { answering_model: "claude-opus-4-8", cost_micro_usd: 1200 * 5 + 80 * 25 },
    ]);

    const unpriced = await leased("--worker", "unpriced");
    provider.script = () => ({ text: "Hello." });
    await (await unpriced.call({ ...REQUEST, model: "home-made" })).text();
    expect(await show(unpriced.id)).toMatchObject({ cost_usd: null });
    expect(
      await cs.json(["run", "Work", "--gate", "true", "--worker", "unpriced", "--budget", "1"], repo),
    ).toMatchObject({ code: 2, message: expect.stringContaining("No price") });
  });

  test("passes each event on as it comes, and settles once for a client that hangs up after the last", async () => {
    const { id, call } = await leased();
    let pending;
    provider.script = (request) => {
      pending = eventsOf(request, { text: "Hello." });
      request.response.writeHead(200, { "content-type": "text/event-stream" }).write(pending[0]);
    };
    const reader = (await call({ ...REQUEST, stream: true })).body.getReader();
    // The provider sends each event only after the one before has arrived here.
    for (const [index, event] of pending.entries()) {
      if (index > 0) provider.calls[0].response.write(event);
      expect(Buffer.from((await reader.read()).value).toString()).toBe(event);
    }
    await reader.cancel();
    await expect.poll(() => calls(id)).toMatchObject([{ outcome: "ok", cost_micro_usd: 1600, estimated: false }]);
  });

  test("charges a cut stream its reservation", async () => {
    const { id, call } = await leased();
    provider.script = () => ({ text: "Hello.", cutAfter: 3 });
    const body = JSON.stringify({ ...REQUEST, stream: true });
    await expect((await call(body)).text()).rejects.toThrow();
    expect(await calls(id)).toMatchObject([
      { outcome: "cut", tokens: null, estimated: true, cost_micro_usd: Math.ceil(body.length * 1.25 + 500) },
    ]);
  });

  test("holds a $1 budget against ten $0.60 calls at once", async () => {
    const { id, call } = await leased("--budget", "1");
    provider.script = () => ({ text: "Hello.", usage: { input_tokens: 0, output_tokens: 120_000 } });
    const replies = await Promise.all(Array.from({ length: 10 }, () => call({ ...REQUEST, max_tokens: 120_000 })));
    await Promise.all(replies.map((reply) => reply.text()));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, ...Array(9).fill(402)]);
    expect(await show(id)).toMatchObject({ cost_usd: 0.6 });
  });

  test("refuses other paths, other models, and whatever would make the provider reach out", async () => {
    const { call } = await leased();
    const image = { type: "image", source: { type: "url", url: "http://127.0.0.1:1/" } };
    const refused = [
      { ...REQUEST, model: "claude-opus-4-8" },
      { ...REQUEST, fallbacks: [{ model: "claude-opus-4-8" }] },
      { ...REQUEST, tools: [{ type: "web_search_20250305", name: "web_search" }] },
      { ...REQUEST, mcp_servers: [] },
      { ...REQUEST, messages: [{ role: "user", content: [{ type: "tool_result", content: [image] }] }] },
      `{"model":"claude-opus-4-8",${JSON.stringify(REQUEST).slice(1)}`,
      "not json",
    ];
    for (const body of refused) expect((await call(body)).status).toBe(403);
    for (const target of [
      "GET /v1/messages",
      "POST /v1/files",
      "POST /v1/messages/batches",
      "POST /v1/messages/../files",
    ]) {
      expect((await call(REQUEST, { target })).status).toBe(404);
    }
    expect(provider.calls).toEqual([]);
    const asData = {
      ...REQUEST,
      messages: [{ role: "assistant", content: [{ type: "tool_use", input: { ...image, model: "x" } }] }],
    };
    expect((await call(asData)).status).toBe(200);
  });
});

describe("the HTTP API", () => {
  test("describes every route, and each refuses a missing, unknown or wrong kind of token", async () => {
    const { openapi, paths, components } = await (await cs.api("/openapi.json")).json();
    expect(openapi).toBe("3.1.0");
    expect(components.schemas.Task.required).toEqual(
      expect.arrayContaining(["id", "status", "phase", "waiting_for", "binding", "cost_usd"]),
    );
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods)
        .filter((method) => methods[method]["x-access"] !== "public")
        .map((method) => [method, path.replace("/v1", "")]),
    );
    expect(routes.length).toBeGreaterThan(20);
    for (const [method, path] of routes) {
      const wrongKind = path.startsWith("/lease") ? cs.ownerToken() : token;
      const statuses = await Promise.all(
        ["", "cst_unknown", wrongKind].map(async (as) => (await cs.api(path, { method, token: as })).status),
      );
      expect(statuses, `${method} ${path}`).toEqual([401, 401, 403]);
    }
  });

  test("stores only hashes of tokens, lets only the owner make them, and records whose token approved", async () => {
    const agent = await cs.token("agent", "assistant");
    expect(JSON.stringify(await cs.sql("SELECT * FROM token, principal"))).not.toContain(agent.slice(4));
    expect((await cs.api("/tokens", { token: agent, json: { kind: "user", name: "x" } })).status).toBe(403);
    const { id, binding } = await gated();
    const approve = async () => (await cs.api(`/tasks/${id}/approve`, { token: agent, json: { binding } })).json();
    expect(await approve()).toMatchObject({ status: "needs_context", message: expect.stringMatching(/--fingerprint/) });
    // As the upgrade marks the tokens that it finds.
    await cs.sql("UPDATE token SET predates_fingerprints = true");
    expect(await approve()).toMatchObject({
      approval: { by: { kind: "agent", name: "assistant" } },
    });
  });

  test("gives one caller no use of another's repository, and names the field of a bad request", async () => {
    const { get } = await leased();
    const { snapshot } = await (await get("manifest")).json();
    expect((await cs.api("/tasks", { json: { task: { goal: "Work", gates: "true" }, snapshot } })).status).toBe(404);
    expect(await (await cs.api("/tasks", { json: { task: { goal: 5 }, snapshot } })).json()).toMatchObject({
      status: "needs_context",
      message: expect.stringContaining("goal"),
    });
  });
});

test("a real runner that is stopped hands its work back at once, and leaves no container", async () => {
  await cs.startRunner();
  const { id } = await cs.run(repo, HOLD, "--detach");
  open.push(id);
  await cs.logged(id, "started");
  await end(cs.runnerProcess, "SIGINT");
  expect([cs.runnerProcess.exitCode, (await show(id)).state, await cs.runner.containers()]).toEqual([0, "queued", []]);
});

// Late, because a control plane takes nothing back until it has been up for the length of a lease.
test("an expired lease is taken back, and all that its holder then sends is refused", async () => {
  const old = await leased();
  await cs.sql("UPDATE invocation SET lease_expires_at = now() - interval '1 minute' WHERE lease = $1", [old.lease]);
  await expect.poll(async () => (await show(old.id)).state).toBe("queued");
  expect(await claim()).toMatchObject({ invocation: `${old.id}-2` });

  const log = { type: "log", lease: old.lease, sequence: 0, batch: { version: 1, entries: [] } };
  expect([await ask({ type: "heartbeat", lease: old.lease }), await ask(log), await old.finish()]).toMatchObject(
    Array(3).fill({ type: "stale" }),
  );
  const replies = [
    await old.upload(CHANGE),
    await old.get("manifest"),
    await old.get("pack?of=workspace"),
    await old.call(),
  ];
  expect(replies.map(({ status }) => status)).toEqual([410, 410, 410, 403]);
  expect(provider.calls).toEqual([]);
  expect(await show(old.id)).toMatchObject({ state: "running", files: [], attempt: 1 });
});

test("a database that is down is named", async () => {
  await cs.postgres.stop();
  expect(await cs.json(["list"])).toMatchObject({
    code: 3,
    message: expect.stringContaining("cannot reach its database"),
  });
});

test("with the team's server down, a command on its machine does not start an embedded one in its place", async () => {
  await cs.killServer();
  const reply = await cs.server.json(["admin", "token", "create", "late"], { env: { COUNTERSIGN_DATABASE_URL: "" } });
  expect(reply).toMatchObject({ code: 3, message: expect.stringContaining("is not running") });
});
