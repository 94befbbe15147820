import { useEffect, useState } from "preact/hooks";
import { Failure } from "../proto/status.js";
import { ApiError, get } from "./api.js";

export interface Loaded<T> {
  /** Kept when a later try fails. */
  data?: T;
  error?: Error;
  reload: () => void;
}

const RETRY_MS = 3000;

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

/** True if asking again cannot help. */
export function isRefusal(error: unknown): boolean {
  if (error instanceof Failure) return true;
  return error instanceof ApiError && error.code >= 400 && error.code < 500 && error.code !== 429;
}

/** True if the server is away, as during a restart, whether or not a proxy answers for it. */
function isOutage(error: unknown): boolean {
  return error instanceof ApiError && [0, 502, 503, 504].includes(error.code);
}

/** Waits for that long, and then until the tab is in view. A tab that comes back into view ends the wait. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const done = new AbortController();
    const finish = (): void => {
      if (document.hidden && !signal.aborted) return;
      done.abort();
      clearTimeout(timer);
      resolve();
    };
    const timer = setTimeout(finish, ms);
    document.addEventListener("visibilitychange", finish, { signal: done.signal });
    signal.addEventListener("abort", finish, { signal: done.signal });
  });
}

/**
 * Loads once for each `key`, or every so many milliseconds, and outlasts a restart of the server.
 * It never gives one key's data for another.
 */
export function useLoad<T>(key: string, load: (signal: AbortSignal) => Promise<T>, every?: number): Loaded<T> {
  const [state, setState] = useState<{ key: string; data?: T; error?: Error }>({ key });
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    void (async () => {
      do {
        const outcome = await load(signal).then(
          (data) => ({ data, error: undefined }),
          (thrown: unknown) => ({ error: asError(thrown), ...(isRefusal(thrown) && { data: undefined }) }),
        );
        if (signal.aborted) return;
        setState((last) => ({ ...(last.key === key && last), key, ...outcome }));
        if (every === undefined && !isOutage(outcome.error)) return;
        await pause(every ?? RETRY_MS, signal);
      } while (!stop.signal.aborted);
    })();
    return () => stop.abort();
  }, [key, round, every]);
  return { ...(state.key === key && state), reload: () => setRound((last) => last + 1) };
}

export function useGet<T>(path: string, every?: number): Loaded<T> {
  return useLoad(path, (signal) => get<T>(path, signal), every);
}

export interface Action {
  busy: boolean;
  error?: Error;
  run: (work: () => Promise<unknown>) => void;
}

/** Something that a person asks for, one at a time. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  return {
    ...state,
    run(work) {
      if (state.busy) return;
      setState({ busy: true });
      work().then(
        () => setState({ busy: false }),
        (thrown: unknown) => setState({ busy: false, error: asError(thrown) }),
      );
    },
  };
}
