import { encodingsOf } from "./encodings.js";
import { Masker } from "./masker.js";

// The secrets that this process has seen. None is forgotten, since one that was replaced may still be valid.

/** No shorter than the mark, so that masking makes no text longer. */
const SHORTEST = 8;
/** Such as the password "postgres". Masking it would spoil logs, and show what it is. */
const WORD = /^[a-z]{1,15}$/i;

const known = new Set<string>();
let current: Masker | undefined;

export function remember(...secrets: (string | undefined)[]): void {
  for (const secret of secrets) {
    if (secret === undefined || known.has(secret) || secret.length < SHORTEST || WORD.test(secret)) continue;
    known.add(secret);
    current = undefined;
  }
}

export function masker(): Masker {
  return (current ??= new Masker([...known].flatMap(encodingsOf)));
}

export function mask(text: string): string {
  return masker().mask(text);
}

/** Masks every string in a JSON document. */
export function maskAll<T>(document: T): T {
  const masked = JSON.stringify(document, (_key, value: unknown) => (typeof value === "string" ? mask(value) : value));
  return JSON.parse(masked) as T;
}
