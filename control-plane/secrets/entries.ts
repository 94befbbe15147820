import type { LogEntry } from "../../proto/invocation.js";
import { NOTHING_HELD, type Held, type Masker } from "./masker.js";

/** Output is one stream, until an entry of another kind ends it. Each of those is a whole line or message. */
export function maskEntries(masker: Masker, before: Held, entries: LogEntry[]): { entries: LogEntry[]; held: Held } {
  let held = before;
  const masked = entries.flatMap(({ kind, text }): LogEntry[] => {
    if (kind === "output") {
      const written = masker.write(held, text);
      held = written.held;
      return asOutput(written.shown);
    }
    const rest = asOutput(masker.end(held));
    held = NOTHING_HELD;
    return [...rest, { kind, text: masker.mask(text) }];
  });
  return { entries: masked, held };
}

export function asOutput(text: string): LogEntry[] {
  return text ? [{ kind: "output", text }] : [];
}
