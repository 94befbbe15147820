import type { LogEntry } from "../proto/invocation.js";
import { count, plain } from "../proto/text.js";
import { firstWord, withoutLastWord } from "./words.js";

const HEAD_CHARACTERS = 512 * 1024;
const TAIL_CHARACTERS = 128 * 1024;
/** At up to three bytes a character, a batch fits one NATS message. */
const BATCH_CHARACTERS = 128 * 1024;
const ENTRY_OVERHEAD = 32;
const FLUSH_MS = 250;

/** Sends an invocation's log in order, in batches. Past its cap it holds back all but the latest, until `endSection`. */
export class Log {
  private pending: LogEntry[] = [];
  private pendingSize = 0;
  private room = HEAD_CHARACTERS;
  private tail: LogEntry[] = [];
  private tailSize = 0;
  private dropped = 0;
  private sequence = 0;
  private sending = Promise.resolve();
  private timer?: NodeJS.Timeout;

  /** `send` rejects only when the lease has ended, after which nobody wants the rest. */
  constructor(private readonly send: (sequence: number, entries: LogEntry[]) => Promise<unknown>) {}

  add(kind: LogEntry["kind"], text: string): void {
    for (let rest = text; rest;) {
      const part = rest.length > BATCH_CHARACTERS ? withoutLastWord(rest.slice(0, BATCH_CHARACTERS)) : rest;
      if (this.room > 0) this.queue({ kind, text: part });
      else this.holdBack({ kind, text: part });
      rest = rest.slice(part.length);
    }
  }

  /** Releases what was held back, and gives the next program a cap of its own. */
  endSection(): void {
    const [first] = this.tail;
    if (this.dropped > 0 && first?.kind === "output") {
      const { length } = firstWord(first.text);
      first.text = first.text.slice(length);
      this.dropped += length;
    }
    if (this.dropped > 0) this.queue({ kind: "note", text: `${count(this.dropped, "character")} of output left out.` });
    for (const entry of this.tail) this.queue(entry);
    [this.tail, this.tailSize, this.dropped, this.room] = [[], 0, 0, HEAD_CHARACTERS];
  }

  close(): Promise<void> {
    this.endSection();
    this.flush();
    return this.sending;
  }

  private queue(entry: LogEntry): void {
    const last = this.pending.at(-1);
    const joined = entry.kind === "output" && last?.kind === "output";
    if (joined) last.text += entry.text;
    else this.pending.push(entry);
    const size = entry.text.length + (joined ? 0 : ENTRY_OVERHEAD);
    this.room -= size;
    this.pendingSize += size;
    if (this.pendingSize >= BATCH_CHARACTERS) this.flush();
    else this.timer ??= setTimeout(this.flush.bind(this), FLUSH_MS);
  }

  private holdBack(entry: LogEntry): void {
    // The word that crosses the cap is finished.
    const word = entry.kind === "output" && this.tail.length + this.dropped === 0 ? firstWord(entry.text) : "";
    if (word) this.queue({ kind: "output", text: word });
    entry.text = entry.text.slice(word.length);
    this.tail.push(entry);
    this.tailSize += entry.text.length + ENTRY_OVERHEAD;
    for (
      let oldest = this.tail[0];
      oldest && this.tailSize - oldest.text.length > TAIL_CHARACTERS;
      oldest = this.tail[0]
    ) {
      this.tail.shift();
      this.tailSize -= oldest.text.length + ENTRY_OVERHEAD;
      this.dropped += oldest.text.length;
    }
  }

  private flush(): void {
    clearTimeout(this.timer);
    const entries = this.pending.map(({ kind, text }) => ({ kind, text: plain(text) }));
    [this.pending, this.pendingSize, this.timer] = [[], 0, undefined];
    if (entries.length === 0) return;
    const sequence = this.sequence++;
    this.sending = this.sending.then(async () => {
      await this.send(sequence, entries).catch(() => undefined);
    });
  }
}
