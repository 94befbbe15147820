import { format } from "node:util";
import { createLog, readLogSettings, type Log } from "../../proto/telemetry/log.js";
import { divertTo } from "../output.js";

/** The log of `serve` or `runner`. As JSON it takes in all else that the process would print, so that every line parses. */
export function openServiceLog(mask: (line: string) => string): Log {
  const settings = readLogSettings();
  const log = createLog(mask, settings);
  if (settings.format !== "json") return log;
  divertTo(log);
  const LEVELS = { log: "info", info: "info", warn: "warn", error: "warn" } as const;
  for (const method of ["log", "info", "warn", "error"] as const) {
    console[method] = (...parts: unknown[]) => {
      log[LEVELS[method]](format(...parts));
    };
  }
  process.on("uncaughtException", (error) => {
    log.fatal({ err: error }, "the process crashed");
    process.exit(1);
  });
  return log;
}
