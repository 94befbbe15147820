import type { RequestHandler } from "../../proto/bus/bus.js";
import type { Meters } from "../../proto/telemetry/meters.js";
import type { Api, Services } from "../services.js";
import { countCalls } from "./gateway-metrics.js";
import { addGauges } from "./gauges.js";
import { countHttp, timeRunners } from "./request-metrics.js";
import { countTasks } from "./task-metrics.js";

export function addMetrics(meters: Meters, api: Api, services: Services): (answer: RequestHandler) => RequestHandler {
  addGauges(meters, services);
  countHttp(meters, api);
  services.observers.push(countTasks(meters), countCalls(meters, services.config));
  return timeRunners(meters);
}
