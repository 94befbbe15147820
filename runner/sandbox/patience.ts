import { Failure } from "../../proto/status.js";
import { untilAborted } from "../signals.js";

/** Seconds that the engine gets for a call. An engine can accept a connection and then never answer. */
export const PATIENCE = { query: 30, start: 180, remove: 120, commit: 1800 };

export class Unanswered extends Failure {}

export async function answered<T>(call: Promise<T>, seconds = PATIENCE.query): Promise<T> {
  const late = new AbortController();
  const timer = setTimeout(() => {
    late.abort(
      new Unanswered(
        "sandbox_unavailable",
        `The Docker engine did not answer within ${String(seconds)} s. Restart it.`,
      ),
    );
  }, seconds * 1000);
  try {
    return await untilAborted(call, late.signal);
  } finally {
    clearTimeout(timer);
  }
}
