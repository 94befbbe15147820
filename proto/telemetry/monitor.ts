import { collectDefaultMetrics, Registry } from "prom-client";
import { packageVersion } from "../package.js";
import { openListener } from "./listener.js";
import { onTrouble } from "./log.js";
import { Meters } from "./meters.js";
import { Readiness } from "./readiness.js";
import type { Role } from "./telemetry.js";

/** What the listener serves. */
export interface Monitor {
  meters: Meters;
  readiness: Readiness;
  close(): void;
}

export async function openMonitor(address: string, role: Role): Promise<Monitor> {
  const [registry, readiness] = [new Registry(), new Readiness()];
  const server = await openListener(address, registry, readiness);
  collectDefaultMetrics({ register: registry });
  // Gauges that are named like counters, which `promtool check metrics` refuses.
  for (const name of ["handles", "requests", "resources"]) registry.removeSingleMetric(`nodejs_active_${name}_total`);

  const meters = new Meters(registry);
  meters.gauge("build_info", "Always 1. Its labels say what this process is.", ["role", "version"], () => [
    { labels: { role, version: packageVersion() }, value: 1 },
  ]);
  meters.gauge("dependency_up", "1 if this process reaches the dependency, and 0 if not.", ["dependency"], async () =>
    (await readiness.dependencies()).map(({ name, up }) => ({ labels: { dependency: name }, value: Number(up) })),
  );
  const troubles = meters.counter("log_records_total", "Warnings and errors logged.", { level: ["warn", "error"] });
  onTrouble((level) => {
    troubles.inc({ level });
  });
  return {
    meters,
    readiness,
    close() {
      server.close().closeAllConnections();
    },
  };
}
