import type { RequestHandler } from "../../proto/bus/bus.js";
import type { Telemetry } from "../../proto/telemetry/telemetry.js";
import type { Api, Services } from "../services.js";
import { traceTasks } from "./spans.js";
import { logTasks } from "./task-log.js";

export type Timed = (answer: RequestHandler) => RequestHandler;

/** Comes before any route is added. Returns what to wrap the answers to runners in. */
export async function observe(api: Api, services: Services, { log, monitor, tracer }: Telemetry): Promise<Timed> {
  services.observers.push(logTasks(log));
  if (tracer) services.observers.push(traceTasks(tracer));
  if (!monitor) return (answer) => answer;
  monitor.readiness.dependOn("database", () => services.db.$queryRaw`SELECT 1`);
  monitor.readiness.dependOn("bus", () => services.bus.check());
  return (await import("./metrics.js")).addMetrics(monitor.meters, api, services);
}
