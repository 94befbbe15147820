// The control plane masks secrets, and knows only whole ones. So whatever is cut here is cut between words.

const LONGEST_WORD = 256;
const FIRST_WORD = /^[\w+/=%.~-]{1,256}(?![\w+/=%.~-])/;
const LAST_WORD = /(?<![\w+/=%.~-])[\w+/=%.~-]{1,256}$/;

/** The word that `text` begins with, unless it is too long to be a secret. */
export function firstWord(text: string): string {
  return FIRST_WORD.exec(text)?.[0] ?? "";
}

/** For a text whose start was cut off. */
export function withoutFirstWord(text: string): string {
  return text.slice(firstWord(text).length);
}

/** For a text whose end was cut off. */
export function withoutLastWord(text: string): string {
  return text.slice(0, text.length - (LAST_WORD.exec(text.slice(-LONGEST_WORD - 1))?.[0].length ?? 0));
}

export function clipWords(text: string, length: number): string {
  return text.length <= length ? text : `${withoutLastWord(text.slice(0, length - 1)).toWellFormed()}…`;
}
