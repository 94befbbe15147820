import type { Counter } from "prom-client";
import type { ServerConfig } from "../../proto/config.js";
import { secondsBetween, seriesOf, WORK_SECONDS, type Meters } from "../../proto/telemetry/meters.js";
import { CallOutcome, Tokens } from "../../proto/usage.js";
import type { Observer } from "./observer.js";

/** By the model that the route names. The one that answered is the provider's word, and could be anything. */
export function countCalls(meters: Meters, config: ServerConfig): Observer {
  function perModel(name: string, help: string, label: string, values: readonly string[]): Counter {
    const own = { [label]: values };
    return meters.counter<string>(name, help, { provider: [], model: [], ...own }, () =>
      Object.values(config.routes).flatMap(({ provider, model }) =>
        provider && model ? seriesOf({ provider: [provider], model: [model], ...own }) : [],
      ),
    );
  }
  const kinds = Tokens.keyof().options;
  const calls = perModel("model_calls_total", "Model calls settled.", "outcome", CallOutcome.exclude(["open"]).options);
  const used = perModel("model_tokens_total", "Tokens that providers reported.", "kind", kinds);
  const spend = perModel("spend_usd_total", "What settled calls cost.", "estimated", ["false", "true"]);
  const durations = meters.histogram(
    "model_call_duration_seconds",
    "How long providers took, to the end of their reply.",
    { provider: Object.keys(config.providers) },
    WORK_SECONDS,
  );

  return ({ measures }) => {
    for (const measure of measures) {
      if (measure.type !== "settled") continue;
      const { call, outcome, tokens, microUsd } = measure;
      const [provider, model] = [call.provider.name, call.model];
      calls.inc({ provider, model, outcome });
      if (outcome === "refused" || outcome === "over_budget") continue;
      durations.observe({ provider }, secondsBetween(call.startedAt, new Date()));
      spend.inc({ provider, model, estimated: String(!tokens) }, (microUsd ?? 0) / 1e6);
      for (const kind of kinds) used.inc({ provider, model, kind }, tokens?.[kind] ?? 0);
    }
  };
}
