import type { RequestHandler } from "../../proto/bus/bus.js";
import { RunnerRequest } from "../../proto/bus/messages.js";
import { REQUEST_SECONDS, type Meters } from "../../proto/telemetry/meters.js";
import type { Api } from "../services.js";

export function countHttp(meters: Meters, api: Api): void {
  const requests = meters.counter("http_requests_total", "Replies of the API, by the class of their code.", {
    code: ["2xx", "3xx", "4xx", "5xx"],
  });
  api.addHook("onResponse", (_request, reply, done) => {
    requests.inc({ code: `${String(reply.statusCode).charAt(0)}xx` });
    done();
  });
}

export function timeRunners(meters: Meters): (answer: RequestHandler) => RequestHandler {
  const types: string[] = RunnerRequest.options.map(({ shape }) => shape.type.value);
  const help = "How long runners' requests took to answer.";
  const durations = meters.histogram("bus_request_duration_seconds", help, { type: types }, REQUEST_SECONDS);
  return (answer) => (message) => {
    const claimed = (message as { request?: { type?: unknown } } | null | undefined)?.request?.type;
    const type = types.find((each) => each === claimed);
    return type === undefined ? answer(message) : answer(message).finally(durations.startTimer({ type }));
  };
}
