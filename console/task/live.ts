import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { LiveEvent, TaskDetail } from "../../proto/api.js";
import { taskPath } from "../../proto/task-path.js";
import type { TaskView } from "../../proto/task.js";
import { get, request, withQuery } from "../api.js";
import { asError, isRefusal, pause, type Loaded } from "../loading.js";
import { Log } from "./log.js";

/** The stream ends when the task comes to rest, and is opened again this often to learn what others do to it. */
const AGAIN_MS = 2000;
const REDRAW_MS = 100;

export interface Live extends Loaded<TaskDetail> {
  /** Takes the reply to a decision, and follows the task from there. */
  update: (task: TaskView) => void;
}

/** Follows a task's events for as long as the tab is in view: a browser has only six connections to a host. */
async function follow(
  path: () => string,
  signal: AbortSignal,
  onEvent: (event: LiveEvent) => unknown,
  onError: (error?: Error) => void,
): Promise<void> {
  const stopped = (): boolean => signal.aborted;
  while (!stopped()) {
    const round = new AbortController();
    const either = AbortSignal.any([signal, round.signal]);
    document.addEventListener("visibilitychange", () => round.abort(), { signal: either });
    try {
      const { body } = await request(path(), { signal: either });
      const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
      for (let next = await reader?.read(); next?.value && !stopped(); next = await reader?.read()) {
        await onEvent(JSON.parse(next.value.data) as LiveEvent);
        onError(undefined);
      }
    } catch (thrown) {
      if (!either.aborted) onError(asError(thrown));
      if (isRefusal(thrown)) return;
    } finally {
      round.abort();
    }
    await pause(AGAIN_MS, signal);
  }
}

export function useLiveTask(id: string): Live {
  const [data, setData] = useState<TaskDetail>();
  const [error, setError] = useState<Error>();
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let seen = "";
    const onEvent = async (event: LiveEvent): Promise<void> => {
      if (event.type !== "task" || JSON.stringify(event) === seen) return;
      const detail = await get<TaskDetail>(taskPath(id), stop.signal);
      seen = JSON.stringify(event);
      if (!stop.signal.aborted) setData(detail);
    };
    void follow(() => taskPath(id, "/events"), stop.signal, onEvent, setError);
    return () => stop.abort();
  }, [id, round]);
  const reload = (): void => setRound((last) => last + 1);
  return {
    data: isRefusal(error) ? undefined : data,
    error,
    reload,
    update(task) {
      setData((last) => last && { ...last, ...task });
      reload();
    },
  };
}

/** `data` is set once the log has been read as far as it went. */
export function useLog(id: string, active: boolean): Loaded<Log> {
  const log = useMemo(() => new Log(), [id]);
  const [drawn, setDrawn] = useState<number>();
  const [error, setError] = useState<Error>();
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const onEvent = (event: LiveEvent): void => {
      if (event.type === "log") log.add(event);
      timer ??= window.setTimeout(() => {
        timer = undefined;
        setDrawn(log.cursor);
      }, REDRAW_MS);
      if (event.type === "task" && !active) stop.abort();
    };
    void follow(() => withQuery(taskPath(id, "/events"), { logs_after: log.cursor }), stop.signal, onEvent, setError);
    return () => stop.abort();
  }, [log, active, round]);
  return { data: drawn === undefined ? undefined : log, error, reload: () => setRound(round + 1) };
}
