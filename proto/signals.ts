import { setTimeout as sleep } from "node:timers/promises";

/** Calls `listener` once, when the first of the signals aborts. Returns the function that stops listening. */
export function onAbort(signals: AbortSignal[], listener: (reason: Error) => void): () => void {
  const stop = (): void => {
    for (const signal of signals) signal.removeEventListener("abort", check);
  };
  const check = (): void => {
    const aborted = signals.find((signal) => signal.aborted);
    if (!aborted) return;
    stop();
    listener(aborted.reason as Error);
  };
  for (const signal of signals) signal.addEventListener("abort", check);
  check();
  return stop;
}

/** Stops waiting for `promise` when a signal aborts, and throws that signal's reason. */
export function untilAborted<T>(promise: Promise<T>, ...signals: AbortSignal[]): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signals, reject);
    promise.then(resolve, reject).finally(stop);
  });
}

/** Tries again, with a growing pause, for as long as the error is `transient`. */
export async function retry<T>(
  signal: AbortSignal,
  transient: (error: unknown) => boolean,
  attempt: () => Promise<T>,
): Promise<T> {
  for (let pause = 100; ; pause = Math.min(pause * 2, 2000)) {
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      if (!transient(error)) throw error;
    }
    await sleep(pause, undefined, { signal });
  }
}

/** Stops waiting for `promise` after `ms`, and throws what `late` gives. */
export async function within<T>(promise: Promise<T>, ms: number, late: () => Error): Promise<T> {
  const overdue = new AbortController();
  const timer = setTimeout(() => {
    overdue.abort(late());
  }, ms);
  try {
    return await untilAborted(promise, overdue.signal);
  } finally {
    clearTimeout(timer);
  }
}
