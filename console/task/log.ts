import type { LiveEvent } from "../../proto/api.js";
import type { LogEntry } from "../../proto/invocation.js";

export interface LogLine {
  /** A `heading` names the invocation whose lines follow. */
  kind: LogEntry["kind"] | "heading";
  text: string;
  /** On the first line of an entry. */
  at?: string;
}

/** A task's log, cut into lines. It only grows. */
export class Log {
  readonly lines: LogLine[] = [];
  cursor = 0;
  private invocation = "";
  /** A program's output can stop in the middle of a line. */
  private unfinished?: LogLine;

  add({ cursor, invocation, at, entries }: Extract<LiveEvent, { type: "log" }>): void {
    this.cursor = cursor;
    if (invocation !== this.invocation) this.lines.push({ kind: "heading", text: invocation });
    this.invocation = invocation;
    for (const { kind, text } of entries) {
      for (const [index, piece] of text.replace(/\n$/, "").split(/\r?\n/).entries()) {
        const last = this.lines.at(-1);
        if (index === 0 && kind === "output" && last && last === this.unfinished) last.text += piece;
        else this.lines.push({ kind, text: piece, at: index === 0 && kind !== "output" ? at : undefined });
      }
      this.unfinished = kind === "output" && !text.endsWith("\n") ? this.lines.at(-1) : undefined;
    }
  }
}
