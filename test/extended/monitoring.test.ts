// Metrics, logs and traces of two replicas and a real runner, whose worker calls a scripted provider.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Installation } from "../../scripts/lib/installation.mjs";
import { startProvider, USAGE } from "../../scripts/lib/scripted-provider.mjs";
import { Embedded, script, SCRIPT_ROUTE, Team } from "../support/deployments.js";
import { panelQueries, rules, scrape, spansIn, startPrometheus, sum, unserved } from "../support/monitoring.js";
import { end, freePort, printed } from "../support/servers.js";
import { MODEL, REQUEST, standIn } from "../support/stand-in.js";
import { startReceiver } from "../support/triggers.js";

const KEY = "dummy-provider-key-1234";
const CALL = `node -e 'fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: process.argv[1] }).then((reply) => reply.text())' '${JSON.stringify(REQUEST)}'`;
const GOAL = script(`${CALL}; echo b >a.txt`);

let cs, provider, collector, second, listeners, repo, task, queued;
const all = async () => (await Promise.all(listeners.map(scrape))).flat();
const status = async (address, path) => {
  const reply = await fetch(`http://${address}${path}`);
  return `${reply.status} ${(await reply.text()).trim()}`;
};
const recordsOf = (...children) =>
  children.flatMap((child) =>
    child.printed
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  );
const serverRecords = () => recordsOf(cs.serverProcess, second);
const submit = () => cs.json(["run", GOAL, "--gate", "true", "--detach"], repo);

function spawnReplica(name, env, node = []) {
  const args = ["serve", "--config", join(cs.server.home, "config.yaml")];
  return cs.server.spawn(args, { env: { COUNTERSIGN_HOME: join(cs.server.folder, name), ...env }, node });
}

beforeAll(async () => {
  provider = await startProvider(() => ({ text: "Done." }));
  collector = await startReceiver(() => [200]);
  listeners = (await Promise.all([freePort(), freePort(), freePort()])).map((port) => `127.0.0.1:${port}`);
  const env = (index) => ({
    COUNTERSIGN_TELEMETRY_LISTEN: listeners[index],
    COUNTERSIGN_LOG_FORMAT: "json",
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "x-team=fleet",
    OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=test",
    OTEL_BSP_SCHEDULE_DELAY: "100",
  });
  const config = {
    providers: { scripted: { protocol: "anthropic", base_url: provider.url, key_env: "KEY" } },
    routes: { script: { ...SCRIPT_ROUTE, provider: "scripted", model: MODEL } },
  };
  cs = await Team.start({ config, env: { ...env(0), KEY }, runner: false });
  second = spawnReplica("second", env(1));
  repo = cs.repository({ "a.txt": "a\n" });
  const [{ id }] = await Promise.all([submit(), printed(second, /Listening on/)]);
  queued = await Promise.all(listeners.slice(0, 2).map(scrape));
  Object.assign(cs.runner.env, env(2));
  await cs.startRunner();
  task = await cs.json(["wait", id]);
  expect(task, task.message).toMatchObject({ waiting_for: "approval" });
  await cs.api(`/tasks/${id}/cancel`, { json: {} });
  const counted = async () => expect(sum(await scrape(listeners[2]), "runner_invocations_total")).toBe(2);
  await vi.waitFor(counted, 60_000);
});

afterAll(async () => {
  await end(second, "SIGINT");
  await cs?.remove();
  provider?.close();
  collector?.close();
});

describe("metrics", () => {
  test("every replica reports the whole queue", () => {
    for (const samples of queued) {
      expect(sum(samples, "queue_depth")).toBe(1);
      expect(sum(samples, "tasks", { state: "queued" })).toBe(1);
      expect(sum(samples, "queue_oldest_seconds")).toBeGreaterThan(0);
      expect(sum(samples, "runners")).toBe(0);
    }
  });

  test("each event is counted once, whichever replica saw it", async () => {
    const samples = await all();
    const expected = [
      ["tasks_submitted_total", {}, 1],
      ["tasks_ended_total", {}, 1],
      ["tasks_ended_total", { status: "cancelled" }, 1],
      ["phase_duration_seconds_count", { phase: "work" }, 1],
      ["phase_duration_seconds_count", { phase: "gate" }, 1],
      ["phase_duration_seconds_count", { phase: "recon" }, 0],
      ["queue_wait_seconds_count", { kind: "worker" }, 1],
      ["queue_wait_seconds_count", { kind: "verifier" }, 1],
      ["invocations_finished_total", { outcome: "completed" }, 2],
      ["leases_lost_total", {}, 0],
      ["model_calls_total", { provider: "scripted", model: MODEL, outcome: "ok" }, provider.calls.length],
      ["model_call_duration_seconds_count", {}, 1],
      ["model_tokens_total", { kind: "input" }, USAGE.input_tokens],
      ["model_tokens_total", { kind: "output" }, USAGE.output_tokens],
      ["spend_usd_total", { estimated: "false" }, task.cost_usd],
      ["bus_request_duration_seconds_count", { type: "result" }, 2],
      ["runner_step_duration_seconds_count", { step: "sandbox" }, 2],
      ["runner_step_duration_seconds_count", { step: "agent" }, 1],
      ["runner_step_duration_seconds_count", { step: "gates" }, 1],
      ["runner_busy_slots", {}, 0],
    ];
    expect(expected.map(([name, labels]) => [name, labels, sum(samples, name, labels)])).toEqual(expected);
    expect(task.cost_usd).toBeGreaterThan(0);

    const work = task.phases.find(({ phase }) => phase === "work");
    const seconds = (Date.parse(work.ended_at) - Date.parse(work.started_at)) / 1000;
    expect(sum(samples, "phase_duration_seconds_sum", { phase: "work" })).toBe(seconds);
    const replica = await scrape(listeners[1]);
    expect(sum(replica, "runners", { state: "ready" })).toBe(1);
    expect(sum(replica, "slots")).toBe(sum(samples, "runner_slots"));
  });

  test("no series comes from a task, a person or a request", async () => {
    await cs.api("/no-such-route/c0ffee");
    const series = (samples) =>
      samples.filter(({ name }) => name.startsWith("countersign_")).map(({ name, labels }) => ({ name, labels }));
    expect(series(await scrape(listeners[0]))).toEqual(series(queued[0]));
    expect(JSON.stringify(await all())).not.toMatch(new RegExp(`${task.id}|developer|runner-1|repo-`));
  });

  test("all that the dashboard and the alerts name is served, and all that is served is in the manual", async () => {
    const samples = await all();
    const queries = [...panelQueries, ...rules.map(({ expr }) => expr)];
    expect(queries.flatMap((query) => unserved(query, samples))).toEqual([]);
    const wrong = 'max by (kind) (countersign_runners{state="gone"}) + countersign_queue';
    expect(unserved(wrong, samples)).toEqual(["countersign_runners{state=gone}", "countersign_queue", "kind"]);

    const manual = readFileSync("docs/monitoring.md", "utf8");
    const names = samples.flatMap(({ name }) => /^countersign_(.*?)(_bucket|_sum|_count)?$/.exec(name)?.[1] ?? []);
    expect([...new Set(names)].filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });
});

test("a task has one trace, across replicas, gateway and runner", async () => {
  const tree = () => {
    const spans = spansIn(collector.requests);
    const pathOf = (span) =>
      span?.parentSpanId
        ? `${pathOf(spans.find(({ spanId }) => spanId === span.parentSpanId))} > ${span.name}`
        : span?.name;
    return spans.map((span) => `${span.resource["service.name"].replace("countersign-", "")}: ${pathOf(span)}`).sort();
  };
  const run = (phase, kind, ...steps) => [
    `server: task > ${phase} > queue ${kind}`,
    ...["", ...steps.map((step) => ` > ${step}`)].map(
      (step) => `runner: task > ${phase} > queue ${kind} > run ${kind}${step}`,
    ),
  ];
  const phases = ["resolve", "preflight", "classify", "work", "audit", "gate", "lead_review"];
  await expect
    .poll(tree)
    .toEqual(
      [
        "server: task",
        ...phases.map((phase) => `server: task > ${phase}`),
        `server: task > work > chat ${MODEL}`,
        ...run("work", "worker", "environment", "sandbox", "agent"),
        ...run("gate", "verifier", "environment", "sandbox", "gates"),
      ].sort(),
    );

  const spans = spansIn(collector.requests);
  const { trace_id } = serverRecords().find((record) => record.task === task.id);
  expect(new Set(spans.map(({ traceId }) => traceId))).toEqual(new Set([trace_id]));
  expect(spans.find(({ name }) => name.startsWith("chat"))).toMatchObject({
    attributes: { "countersign.task": task.id, "gen_ai.usage.output_tokens": USAGE.output_tokens },
    resource: { "deployment.environment.name": "test" },
  });
  expect(spans.filter((span) => span.status.code === 2)).toMatchObject([
    { name: "lead_review", status: { message: "cancelled" } },
  ]);
  expect(collector.requests[0]).toMatchObject({ path: "/v1/traces", headers: { "x-team": "fleet" } });
  expect(JSON.stringify(collector.requests)).not.toContain(GOAL);
});

describe("the log", () => {
  test("is JSON in every line, and follows a task by its id", () => {
    const records = [...serverRecords(), ...recordsOf(cs.runnerProcess)];
    for (const record of records) {
      expect(record).toMatchObject({
        level: expect.stringMatching(/^(info|warn)$/),
        time: expect.stringMatching(/^\d{4}-.*Z$/),
      });
    }
    const events = records.filter((record) => record.task === task.id).map(({ event }) => event);
    const count = (event) => events.filter((each) => each === event).length;
    expect(["submitted", "claimed", "model_call", "invocation_ended", "ended"].map(count)).toEqual([1, 2, 1, 2, 1]);
    expect(JSON.stringify(records)).not.toContain(GOAL);
  });

  test("names the task of a failure, and masks the secrets in it", async () => {
    await end(cs.runnerProcess);
    const stand = await standIn(cs);
    onTestFinished(() => stand.bus.close());
    const { id } = await submit();
    const lease = await stand.claim();
    await cs.sql(`
      CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no room for ${KEY}'; END $$;
      CREATE TRIGGER fail BEFORE UPDATE ON task EXECUTE FUNCTION fail()`);
    expect(await lease.finish()).toMatchObject({ type: "retry" });
    await cs.sql("DROP TRIGGER fail ON task");
    await lease.finish({ outcome: "sandbox_lost", message: `the engine said ${stand.token}` });
    await expect
      .poll(() => serverRecords().filter(({ level }) => level !== "info"))
      .toEqual(
        expect.arrayContaining([
          expect.objectContaining({ level: "error", task: id, msg: "a runner's result failed" }),
          expect.objectContaining({ task: id, event: "lost", msg: expect.stringContaining("said [secret]") }),
        ]),
      );
    const text = JSON.stringify(serverRecords());
    expect([text.includes("no room for [secret]"), text.includes(KEY)]).toEqual([true, false]);
    const samples = (await Promise.all(listeners.slice(0, 2).map(scrape))).flat();
    expect(sum(samples, "leases_lost_total", { cause: "sandbox" })).toBe(1);
    expect(sum(samples, "log_records_total", { level: "error" })).toBe(1);
    await cs.api(`/tasks/${id}/cancel`, { json: {} });
  });
});

describe("@slow", () => {
  beforeAll(async () => {
    await end(cs.runnerProcess);
    await cs.startRunner();
  });

  test("a real Prometheus takes the metrics, and has data for every panel", async () => {
    for (const address of listeners) {
      const input = await (await fetch(`http://${address}/metrics`)).text();
      const checked = spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });
      expect(checked, checked.stderr).toMatchObject({ status: 0 });
    }
    const prometheus = await startPrometheus(listeners);
    await expect.poll(() => prometheus.query("sum(up)")).toEqual([3]);
    await cs.json(["wait", (await submit()).id]);
    await cs.api(`/tasks/${(await submit()).id}/cancel`, { json: {} });

    const fill = (query) => query.replaceAll("$namespace", ".*").replaceAll("$__rate_interval", "5m");
    const empty = async () => {
      const results = await Promise.all(panelQueries.map((query) => prometheus.query(fill(query))));
      return panelQueries.filter((_, index) => !results[index].some(Number.isFinite));
    };
    await expect.poll(empty, { interval: 1000 }).toEqual([]);
    const [{ rules: loaded }] = (await prometheus.get("rules")).groups;
    expect(loaded.map(({ health, state }) => `${health} ${state}`)).toEqual(rules.map(() => "ok inactive"));
  });

  test("an embedded server has it all, links children to their parent, and works on past a collector that refuses", async () => {
    const refusing = await startReceiver(() => [400]);
    const address = `127.0.0.1:${await freePort()}`;
    const env = {
      COUNTERSIGN_TELEMETRY_LISTEN: address,
      OTEL_EXPORTER_OTLP_ENDPOINT: refusing.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    };
    const alone = await Embedded.start({ env });
    onTestFinished(() => alone.remove().then(refusing.close));
    const parent = await alone.run(alone.repository({ "a.txt": "a\n" }), "echo b >a.txt", "--attempts", "2");
    expect(parent, parent.message).toMatchObject({ status: "ok" });
    const samples = await scrape(address);
    const values = ["queue_depth", "tasks_submitted_total", "runner_slots"].map((name) => sum(samples, name));
    expect(values).toEqual([0, 3, expect.any(Number)]);

    // A stop sends what is left.
    await alone.json(["stop"]);
    const roots = spansIn(refusing.requests).filter(({ name }) => name === "task");
    const { traceId, spanId } = roots.find(({ attributes }) => attributes["countersign.task"] === parent.id);
    expect(roots.flatMap(({ links }) => links)).toMatchObject([
      { traceId, spanId },
      { traceId, spanId },
    ]);
    expect(spansIn(refusing.requests).filter(({ name }) => name === "run worker")).toHaveLength(2);
    expect(readFileSync(join(alone.server.home, "server.log"), "utf8")).toContain("Spans were not sent: Bad Request");
  });

  test("nothing is loaded that was not asked for, and bad variables for traces only give a warning", async () => {
    const report = `import { createRequire } from "node:module";
      process.on("exit", () => process.stderr.write(Object.keys(createRequire("/").cache).join("\\n")));`;
    const run = async (env) => {
      const child = spawnReplica("third", env, ["--import", `data:text/javascript,${encodeURIComponent(report)}`]);
      await printed(child, /Listening on/);
      const closed = new Promise((resolve) => child.on("close", resolve));
      child.kill();
      await closed;
      return child.printed;
    };
    const off = { COUNTERSIGN_TELEMETRY_LISTEN: "", COUNTERSIGN_LOG_FORMAT: "" };
    const plain = await run({ ...off, OTEL_EXPORTER_OTLP_ENDPOINT: "" });
    expect(plain).toMatch(/^Listening on/);
    expect(plain).not.toMatch(/prom-client|@opentelemetry/);

    const listen = `127.0.0.1:${await freePort()}`;
    const asked = await run({ COUNTERSIGN_TELEMETRY_LISTEN: listen, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" });
    expect(asked).toContain("No traces are sent. OTEL_EXPORTER_OTLP_PROTOCOL must be");
    for (const loaded of ["prom-client", "@opentelemetry/sdk-trace-base"]) expect(asked).toContain(loaded);
  });

  test("a start that fails says why in JSON, and a wrong format is refused by name", async () => {
    const alone = new Installation();
    onTestFinished(() => alone.remove());
    const failed = await alone.cli(["runner"], { env: { COUNTERSIGN_LOG_FORMAT: "json" } });
    expect(JSON.parse(failed.stderr)).toMatchObject({ level: "error", status: "needs_context" });
    expect(await alone.cli(["serve"], { env: { COUNTERSIGN_LOG_FORMAT: "xml" } })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('COUNTERSIGN_LOG_FORMAT must be one of text, json, not "xml".'),
    });
  });

  test("without its database or its bus a process is alive, is not ready, and reports no queue", async () => {
    const [server, , runner] = listeners;
    for (const address of listeners) expect(await status(address, "/readyz")).toBe("200 ok");
    await cs.postgres.stop();
    await expect.poll(() => status(server, "/readyz")).toBe("503 database does not answer");
    const samples = await scrape(server);
    expect(sum(samples, "queue_depth")).toBeUndefined();
    expect(sum(samples, "dependency_up", { dependency: "database" })).toBe(0);
    expect(await status(runner, "/readyz")).toBe("200 ok");
    await cs.nats.stop();
    await expect.poll(() => status(runner, "/readyz")).toBe("503 bus does not answer");
    for (const address of listeners) expect(await status(address, "/healthz")).toBe("200 ok");
  });
});
