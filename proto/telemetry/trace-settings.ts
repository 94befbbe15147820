import { refusal } from "../status.js";

// The few OTEL_ variables that the SDK's parts do not read for themselves.

const PROTOCOLS = ["http/protobuf", "http/json"] as const;

export interface TraceSettings {
  protocol: (typeof PROTOCOLS)[number];
  /** The share of tasks that are traced. */
  ratio: number;
}

type Variables = Record<string, string | undefined>;

export function readTraceSettings(env: Variables): TraceSettings {
  const exporter = firstOf(env, "OTEL_TRACES_EXPORTER");
  if (exporter && exporter.value.toLowerCase() !== "otlp") throw wrong(exporter, "otlp or none");
  const endpoint = firstOf(env, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT");
  // The exporter would send to its default address instead.
  if (endpoint && !/^https?:$/.test(URL.parse(endpoint.value)?.protocol ?? "")) {
    throw refusal(`${endpoint.name} must be an http or https URL, such as http://collector:4318.`);
  }
  const asked = firstOf(env, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL");
  const protocol = PROTOCOLS.find((each) => each === asked?.value.toLowerCase());
  if (asked && !protocol) throw wrong(asked, PROTOCOLS.join(" or "));
  return { protocol: protocol ?? "http/protobuf", ratio: readRatio(env) };
}

/** Every process decides by the trace's id alone, so a sampler that follows its parent is the same as one that does not. */
function readRatio(env: Variables): number {
  const sampler = firstOf(env, "OTEL_TRACES_SAMPLER");
  const name = sampler?.value.toLowerCase().replace(/^parentbased_/, "");
  if (!sampler || name === "always_on") return 1;
  if (name === "always_off") return 0;
  if (name !== "traceidratio") throw wrong(sampler, "always_on, always_off or traceidratio");
  const argument = firstOf(env, "OTEL_TRACES_SAMPLER_ARG");
  const ratio = Number(argument?.value ?? 1);
  if (argument && !(ratio >= 0 && ratio <= 1)) throw wrong(argument, "a number from 0 to 1");
  return ratio;
}

interface Variable {
  name: string;
  value: string;
}

function firstOf(env: Variables, ...names: string[]): Variable | undefined {
  return names.map((name) => ({ name, value: env[name]?.trim() ?? "" })).find(({ value }) => value !== "");
}

function wrong({ name, value }: Variable, allowed: string): Error {
  return refusal(`${name} must be ${allowed}, not "${value}".`);
}
