/** What a stream has not yet shown, because it may be the start of a secret. */
export interface Held {
  text: string;
  /** How much of `text` belongs to a secret whose mark has been shown. */
  covered: number;
}

export const NOTHING_HELD: Held = { text: "", covered: 0 };

const TOKEN = /cst_(?:2_)?[\w-]{43}/y;
const TOKEN_START = /c(?:s(?:t(?:_(?:2_)?[\w-]{0,42})?)?)?$/;
const TOKEN_LENGTH = 49;

type Span = [start: number, end: number];

/**
 * Replaces these values, and anything shaped like our tokens, with a mark. Values that overlap share one mark. A stream
 * gives the same text however it is split, and its state is plain data, so that another process can carry it on.
 */
export class Masker {
  private readonly values: string[];

  constructor(
    values: Iterable<string>,
    private readonly mark = "[secret]",
  ) {
    this.values = [...new Set(values)].filter(Boolean);
  }

  mask(text: string): string {
    return this.end({ text, covered: 0 });
  }

  write(held: Held, chunk: string): { shown: string; held: Held } {
    const text = held.text + chunk;
    return this.show({ text, covered: held.covered }, this.undecidedFrom(text));
  }

  end(held: Held): string {
    return this.show(held, held.text.length).shown;
  }

  private show({ text, covered }: Held, until: number): { shown: string; held: Held } {
    let [shown, at] = ["", covered];
    for (const [start, end] of this.find(text)) {
      if (start >= until) break;
      if (start >= at) shown += text.slice(at, start) + this.mark;
      at = Math.max(at, end);
    }
    return {
      shown: shown + text.slice(at, until),
      held: { text: text.slice(until), covered: Math.max(0, at - until) },
    };
  }

  private find(text: string): Span[] {
    const spans: Span[] = [];
    for (const value of this.values) for (const at of positions(text, value)) spans.push([at, at + value.length]);
    for (const at of positions(text, "cst_")) {
      TOKEN.lastIndex = at;
      if (TOKEN.test(text)) spans.push([at, TOKEN.lastIndex]);
    }
    return spans.sort(([a], [b]) => a - b);
  }

  /** The first place from which the rest of `text` could grow into a secret. */
  private undecidedFrom(text: string): number {
    let first = text.length - (TOKEN_START.exec(text.slice(-TOKEN_LENGTH))?.[0].length ?? 0);
    for (const value of this.values) {
      const starts = positions(text, value.charAt(0), text.length - value.length + 1);
      first = starts.find((at) => at < first && value.startsWith(text.slice(at))) ?? first;
    }
    return first;
  }
}

function positions(text: string, part: string, from = 0): number[] {
  const found = [];
  for (let at = text.indexOf(part, from); at >= 0; at = text.indexOf(part, at + 1)) found.push(at);
  return found;
}
