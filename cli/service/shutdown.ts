import { once } from "node:events";

/** The first SIGINT or SIGTERM aborts the controller. Another one ends the process, as usual. */
export function stopOnSignals(): AbortController {
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.once(signal, () => {
      stop.abort();
    });
  }
  return stop;
}

/** The first SIGTERM aborts `draining`. A second, or a SIGINT, aborts both. Yet another ends the process, as usual. */
export function drainOnSignals(): { draining: AbortSignal; stop: AbortController } {
  const [drain, stop] = [new AbortController(), new AbortController()];
  const hear = (signal: NodeJS.Signals): void => {
    if (signal === "SIGINT" || drain.signal.aborted) stop.abort();
    drain.abort();
  };
  process.on("SIGINT", hear).on("SIGTERM", hear);
  stop.signal.addEventListener("abort", () => {
    process.off("SIGINT", hear).off("SIGTERM", hear);
    drain.abort();
  });
  return { draining: drain.signal, stop };
}

/** For after the clean-up: a call to an engine that never answers would keep the process alive. */
export function exitSoon(): void {
  setTimeout(() => process.exit(), 1000).unref();
}

export async function whenAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}
