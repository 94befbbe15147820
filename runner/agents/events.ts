import type * as z from "zod";
import { parseJson } from "../../proto/json.js";
import type { Log } from "../log.js";
import { Excerpt } from "../output.js";
import { clipWords } from "../words.js";
import type { Report, Transcript } from "./agent.js";

const MAX_LINE = 4 * 2 ** 20;

/** Reads an agent that prints a JSON event on each line. `onEvent` returns the report when it meets the last one. */
export function readEvents<Event>(
  title: string,
  log: Log,
  schema: z.ZodType<Event>,
  onEvent: (event: Event) => Report | undefined,
): Transcript {
  const stderr = new Excerpt(1000);
  let line = "";
  let result: Report | undefined;
  function endLine(): void {
    const event = schema.safeParse(parseJson(line));
    if (event.success) result = onEvent(event.data) ?? result;
    line = "";
  }
  return {
    read(stream, text) {
      if (stream === "stderr") {
        stderr.add(text);
        log.add("output", text);
        return result !== undefined;
      }
      const [first = "", ...rest] = text.split("\n");
      // A line that is cut here no longer parses, and is passed over.
      if (line.length < MAX_LINE) line += first;
      for (const next of rest) {
        endLine();
        line = next;
      }
      return result !== undefined;
    },
    report(exitCode) {
      endLine();
      const text = `${title} ended with exit code ${String(exitCode)} and no result. ${stderr.end()}`;
      return result ?? { succeeded: false, text };
    },
  };
}

export function logToolCall(log: Log, tool: string, input: Record<string, unknown>): void {
  const subject = [input.command, input.file_path, input.pattern].find((value) => typeof value === "string") ?? "";
  log.add("action", clipWords(`${tool} ${subject.replace(/^\/workspace\//, "")}`, 500));
}

export function logToolOutput(log: Log, output: string | undefined): void {
  if (output) log.add("output", `${clipWords(output.trimEnd(), 2000)}\n`);
}
