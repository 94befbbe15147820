import { sha256 } from "../hash.js";

// A task's trace, and the spans that others hang from, have ids that follow from its own. So no context is stored or
// sent, and any replica or runner can add to the trace, even days later.

export function wantsTraces(): boolean {
  const read = (name: string): string => process.env[name]?.trim().toLowerCase() ?? "";
  if (read("OTEL_SDK_DISABLED") === "true" || read("OTEL_TRACES_EXPORTER") === "none") return false;
  return ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER"].some(read);
}

export function traceIdOf(task: string): string {
  return sha256(`countersign trace ${task}`).slice(0, 32);
}

/** `key` is unique within the task. */
export function spanIdOf(task: string, key: string): string {
  return sha256(`countersign span ${task} ${key}`).slice(0, 16);
}

export const ROOT_KEY = "submit";

/** The span of an invocation's wait, under which its runner puts its own. */
export function queueKey(invocation: string): string {
  return `queue ${invocation}`;
}
