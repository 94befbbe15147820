import type { Telemetry } from "../../proto/telemetry/telemetry.js";
import type { Services } from "../services.js";
import { logTasks } from "./task-log.js";

export async function observe(services: Services, { log, monitor }: Telemetry): Promise<void> {
  services.observers.push(logTasks(log));
  if (!monitor) return;
  monitor.readiness.dependOn("database", () => services.db.$queryRaw`SELECT 1`);
  monitor.readiness.dependOn("bus", () => services.bus.check());
  (await import("./gauges.js")).addGauges(monitor.registry, services);
}
