import type { Telemetry } from "../../proto/telemetry/telemetry.js";
import type { Services } from "../services.js";

export async function observe(services: Services, { monitor }: Telemetry): Promise<void> {
  if (!monitor) return;
  monitor.readiness.dependOn("database", () => services.db.$queryRaw`SELECT 1`);
  monitor.readiness.dependOn("bus", () => services.bus.check());
  (await import("./gauges.js")).addGauges(monitor.registry, services);
}
