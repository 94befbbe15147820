const PATIENCE_MS = 2500;

/**
 * Gives undefined if `work` fails or is slow. Callers share the run in progress, so that probes of a database that
 * hangs hold one of its connections, and not one each.
 */
export function patiently<T>(work: () => Promise<T>): () => Promise<T | undefined> {
  let running: Promise<T | undefined> | undefined;
  const waiting = new Set<(value?: T) => void>();
  return () =>
    new Promise((resolve) => {
      const settle = (value?: T): void => {
        clearTimeout(timer);
        waiting.delete(settle);
        resolve(value);
      };
      const timer = setTimeout(settle, PATIENCE_MS).unref();
      waiting.add(settle);
      running ??= work()
        .catch(() => undefined)
        .then((value) => {
          running = undefined;
          for (const each of waiting) each(value);
          return value;
        });
    });
}
