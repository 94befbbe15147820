import { Rest } from "../../proto/bus/messages.js";
import type { Meters } from "../../proto/telemetry/meters.js";
import { patiently } from "../../proto/telemetry/patiently.js";
import type { Services } from "../services.js";
import { readStanding, type Standing } from "./standing.js";

/**
 * Read from the database at each scrape, so every replica reports the same. Without the database they have no sample,
 * which is better than a zero on which an autoscaler would act.
 */
export function addGauges(meters: Meters, services: Services): void {
  const read = patiently(() => readStanding(services));
  function gauge(name: string, help: string, value: (standing: Standing) => number): void {
    meters.gauge(name, `${help} The same on every replica.`, [], async () => {
      const standing = await read();
      return standing ? [{ value: value(standing) }] : [];
    });
  }
  function gauges(
    name: string,
    help: string,
    [label, values]: [string, () => string[]],
    value: (standing: Standing, of: string) => number,
  ): void {
    meters.gauge(name, `${help} The same on every replica.`, [label], async () => {
      const standing = await read();
      return standing ? values().map((each) => ({ labels: { [label]: each }, value: value(standing, each) })) : [];
    });
  }
  const providers = (): string[] => Object.keys(services.config.providers);

  gauge("queue_depth", "Invocations that a runner could claim now.", ({ claimable }) => claimable);
  gauge("queue_delayed", "Queued invocations that wait for a provider or a back-off.", ({ delayed }) => delayed);
  gauge("queue_oldest_seconds", "The longest wait among those that could be claimed.", (all) => all.oldestSeconds);
  gauge("leases", "Invocations that runners hold.", ({ leases }) => leases);
  gauge("leases_overdue", "Leases that have run out, and are not yet taken back.", ({ overdue }) => overdue);
  gauge("desk_jobs", "Reviews, direct calls and trees that servers have to see to.", ({ desk }) => desk);
  gauge("webhooks_pending", "Deliveries that are still to be sent or retried.", ({ webhooks }) => webhooks);
  gauge("spend_today_usd", "Spend since midnight in UTC, with open calls' reservations.", (all) => all.spentTodayUsd);
  gauge("slots", "The slots of the runners that are claiming.", ({ processes }) =>
    processes.reduce((sum, { rest, slots }) => sum + (rest === null ? (slots ?? 0) : 0), 0),
  );
  gauges(
    "runners",
    "Runners that have checked in lately.",
    ["state", () => ["ready", ...Rest.options]],
    ({ processes }, state) => processes.filter(({ rest }) => (rest ?? "ready") === state).length,
  );
  gauges(
    "tasks",
    "Tasks that have not ended.",
    ["state", () => ["queued", "running", "waiting"]],
    ({ tasks }, state) => tasks.get(state) ?? 0,
  );
  gauges(
    "model_calls_in_flight",
    "Calls that a provider is answering.",
    ["provider", providers],
    ({ callsInFlight }, name) => callsInFlight.get(name) ?? 0,
  );
  gauges("provider_paused", "1 while a rate limit or an admin holds it.", ["provider", providers], ({ paused }, name) =>
    Number(paused.includes(name)),
  );
}
