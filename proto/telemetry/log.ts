import { pino, type Logger } from "pino";
import { refusal } from "../status.js";
import { traceIdOf, wantsTraces } from "./trace-ids.js";

export type Log = Logger;

const FORMATS = ["text", "json"] as const;
const LEVELS = ["info", "warn", "error"] as const;

export interface LogSettings {
  format: (typeof FORMATS)[number];
  level: (typeof LEVELS)[number];
}

const culprits = new WeakMap<object, string>();
let troubled: ((level: "warn" | "error") => void) | undefined;

/** Hears of each warning and error that this process logs. */
export function onTrouble(listener: typeof troubled): void {
  troubled = listener;
}

export function readLogSettings(): LogSettings {
  const format = choice("COUNTERSIGN_LOG_FORMAT", FORMATS) ?? "text";
  return { format, level: choice("COUNTERSIGN_LOG_LEVEL", LEVELS) ?? (format === "json" ? "info" : "warn") };
}

function choice<T extends string>(variable: string, allowed: readonly T[]): T | undefined {
  const given = process.env[variable]?.trim() ?? "";
  const found = allowed.find((each) => each === given.toLowerCase());
  if (found !== undefined || given === "") return found;
  throw refusal(`${variable} must be one of ${allowed.join(", ")}, not "${given}".`);
}

/** Wherever `error` is logged in the end, the record names this task. */
export function pinOnTask(error: unknown, task: string): unknown {
  if (error instanceof Error && !culprits.has(error)) culprits.set(error, task);
  return error;
}

/** One line of JSON for each record, on standard error. `mask` sees each line whole. */
export function createLog(mask: (line: string) => string, { format, level }: LogSettings): Log {
  const traced = wantsTraces();
  const withTask = (record: Record<string, unknown>): Record<string, unknown> => {
    const task = record.task ?? (record.err instanceof Error ? culprits.get(record.err) : undefined);
    return typeof task === "string" ? { ...record, task, trace_id: traced ? traceIdOf(task) : undefined } : record;
  };
  const named = format === "json";
  return pino(
    {
      level,
      timestamp: named ? pino.stdTimeFunctions.isoTime : pino.stdTimeFunctions.epochTime,
      formatters: { log: withTask, level: (label, number) => ({ level: named ? label : number }) },
      hooks: {
        logMethod(record, write, number) {
          const name = pino.levels.labels[number];
          if (name === "warn" || name === "error") troubled?.(name);
          write.apply(this, record);
        },
      },
    },
    { write: (line) => process.stderr.write(mask(line)) },
  );
}
