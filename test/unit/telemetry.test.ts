import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { wantsTraces } from "../../proto/telemetry/trace-ids.js";
import { readTraceSettings } from "../../proto/telemetry/trace-settings.js";
import { Tracer } from "../../proto/telemetry/tracer.js";
import { scratchFolder } from "../support/files.js";
import { ALERTS, rules, spansIn } from "../support/monitoring.js";
import { startReceiver } from "../support/triggers.js";

afterEach(() => vi.unstubAllEnvs());

function useOnly(env) {
  for (const name of Object.keys(process.env)) if (name.startsWith("OTEL_")) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(`OTEL_${name}`, value);
}

describe("traces", () => {
  const endpoint = { EXPORTER_OTLP_ENDPOINT: "http://collector.invalid:4318" };

  test.each([
    [{}, false],
    [{ SERVICE_NAME: "other", EXPORTER_OTLP_ENDPOINT: " " }, false],
    [endpoint, true],
    [{ TRACES_EXPORTER: "otlp" }, true],
    [{ ...endpoint, TRACES_EXPORTER: "none" }, false],
    [{ ...endpoint, SDK_DISABLED: "TRUE" }, false],
  ])("with %j are wanted: %s", (env, wanted) => {
    useOnly(env);
    expect(wantsTraces()).toBe(wanted);
  });

  test.each([
    ["OTEL_TRACES_EXPORTER", "zipkin"],
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"],
    ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc"],
    ["OTEL_TRACES_SAMPLER", "jaeger_remote"],
    ["OTEL_TRACES_SAMPLER_ARG", "10%"],
  ])("name %s when it is %s", (name, value) => {
    expect(() => readTraceSettings({ OTEL_TRACES_SAMPLER: "traceidratio", [name]: value })).toThrow(`${name} must be`);
  });

  async function send(env, spans, code = 200) {
    const collector = await startReceiver(() => [code]);
    onTestFinished(collector.close);
    useOnly({ EXPORTER_OTLP_ENDPOINT: collector.url, ...env });
    const log = { warn: vi.fn() };
    const tracer = await Tracer.open("runner", log);
    for (const span of spans) tracer.record({ name: "step", start: new Date(), end: new Date(), ...span });
    await tracer.close();
    return { requests: collector.requests, warnings: log.warn.mock.calls };
  }

  test("are sampled by task, so a process with only children keeps the same ones as that with the roots", async () => {
    const env = {
      EXPORTER_OTLP_PROTOCOL: "http/json",
      TRACES_SAMPLER: "parentbased_traceidratio",
      TRACES_SAMPLER_ARG: "0.25",
    };
    const tasks = Array.from({ length: 200 }, (_, index) => `task${index}`);
    const kept = async (place) => {
      const spans = tasks.map((task) => ({ task, ...place }));
      return spansIn((await send(env, spans)).requests);
    };
    const [roots, children] = [await kept({ key: "root" }), await kept({ parent: "root" })];
    expect(Math.abs(roots.length - 50)).toBeLessThan(20);
    expect(children.map(({ parentSpanId }) => parentSpanId)).toEqual(roots.map(({ spanId }) => spanId));
  });

  test("go as protobuf by default, and a collector's refusal is logged", async () => {
    const { requests, warnings } = await send({}, [{ task: "a" }], 401);
    expect(requests).toMatchObject([{ headers: { "content-type": "application/x-protobuf" } }]);
    expect(warnings).toEqual([[{ spans: 1 }, "Spans were not sent: Unauthorized"]]);
  });
});

describe("alerts, by promtool @slow", () => {
  const calls = (outcome) => `model_calls_total{provider="p",outcome="${outcome}"}`;
  /** For each alert, series that are the same on two replicas: first as they raise it, then as they must not. */
  const CASES = {
    ServerAbsent: [{ 'build_info{role="runner"}': "1x60" }, { 'build_info{role="server"}': "1x60" }],
    DependencyDown: [{ dependency_up: "0x60" }, { dependency_up: "1x59 0" }],
    NoRunner: [
      { queue_depth: "3x60", 'runners{state="ready"}': "0x60" },
      { queue_depth: "0x60", 'runners{state="ready"}': "0x60" },
    ],
    QueueSlow: [{ queue_oldest_seconds: "0+60x60" }, { queue_oldest_seconds: "800x60" }],
    LeasesLost: [
      { 'leases_lost_total{cause="runner"}': "0x55 3x4" },
      { 'leases_lost_total{cause="handed_back"}': "0+5x60" },
    ],
    LeasesOverdue: [{ leases_overdue: "1x60" }, { leases_overdue: "0x57 4x2" }],
    RunnerUnfit: [{ 'runners{state="low_disk"}': "1x60" }, { 'runners{state="draining"}': "1x60" }],
    ProviderFailing: [
      { [calls("unreachable")]: "0+2x60", [calls("ok")]: "0+4x60" },
      { [calls("unreachable")]: "0+2x60", [calls("ok")]: "0+8x60" },
    ],
    ProviderPaused: [{ provider_paused: "1x60" }, { provider_paused: "0x40 1x19" }],
    BudgetReached: [{ [calls("over_budget")]: "0+1x60" }, { [calls("over_budget")]: "0x55 1x4" }],
    SpendHigh: [{ spend_today_usd: "120x60" }, { spend_today_usd: "60x60" }],
    Errors: [{ 'log_records_total{level="error"}': "0+2x60" }, { 'log_records_total{level="warn"}': "0+2x60" }],
  };

  test.each(rules.map(({ alert }) => alert))("%s fires, and only when it should", (alert) => {
    const tests = CASES[alert.replace("Countersign", "")].map((given, quiet) => ({
      interval: "1m",
      input_series: Object.entries(given).flatMap(([series, values]) => {
        const [name, labels = "}"] = series.split("{");
        return ["a", "b"].map((each) => ({ series: `countersign_${name}{instance="${each}",${labels}`, values }));
      }),
      promql_expr_test: [
        {
          expr: `group(ALERTS{alertname="${alert}",alertstate="firing"})`,
          eval_time: "60m",
          exp_samples: quiet ? [] : [{ labels: "{}", value: 1 }],
        },
      ],
    }));
    const file = join(scratchFolder(), "tests.yaml");
    writeFileSync(file, JSON.stringify({ rule_files: [ALERTS], tests }));
    const run = spawnSync("promtool", ["test", "rules", file], { encoding: "utf8" });
    expect(run, run.stdout + run.stderr).toMatchObject({ status: 0 });
  });
});
