import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { packageVersion } from "../package.js";
import { openListener } from "./listener.js";
import { Readiness } from "./readiness.js";
import type { Role } from "./telemetry.js";

/** What the listener serves. */
export interface Monitor {
  registry: Registry;
  readiness: Readiness;
  close(): void;
}

export async function openMonitor(address: string, role: Role): Promise<Monitor> {
  const [registry, readiness] = [new Registry(), new Readiness()];
  const server = await openListener(address, registry, readiness);
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  // Gauges that are named like counters, which `promtool check metrics` refuses.
  for (const name of ["handles", "requests", "resources"]) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  new Gauge({
    name: "countersign_build_info",
    help: "Always 1. Its labels say what this process is.",
    labelNames: ["role", "version"],
    registers,
  }).set({ role, version: packageVersion() }, 1);
  new Gauge({
    name: "countersign_dependency_up",
    help: "1 if this process reaches the dependency, and 0 if not.",
    labelNames: ["dependency"],
    registers,
    async collect() {
      for (const { name, up } of await readiness.dependencies()) this.set({ dependency: name }, Number(up));
    },
  });
  return {
    registry,
    readiness,
    close() {
      server.close().closeAllConnections();
    },
  };
}
