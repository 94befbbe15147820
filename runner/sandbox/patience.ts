import { within } from "../../proto/signals.js";
import { Failure } from "../../proto/status.js";

/** Seconds that the engine gets for a call. An engine can accept a connection and then never answer. */
export const PATIENCE = { query: 30, start: 180, remove: 120, commit: 1800 };

export class Unanswered extends Failure {}

export function answered<T>(call: Promise<T>, seconds = PATIENCE.query): Promise<T> {
  const message = `The Docker engine did not answer within ${String(seconds)} s. Restart it.`;
  return within(call, seconds * 1000, () => new Unanswered("sandbox_unavailable", message));
}
