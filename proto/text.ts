import { stripVTControlCharacters } from "node:util";

/** Characters that move a terminal's cursor or reorder what it shows. Tab and newline are left out. */
const HAZARDS = /[^\P{Cc}\t\n]|[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out each hazardous character, so that a reader sees that it is there. */
export function visible(text: string): string {
  return text.replace(HAZARDS, (char) => `<U+${char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);
}

/** JSON of the same value that is safe on a terminal, and in which no reader finds the end of a line inside a string. */
export function inertJson(value: unknown, indent?: number): string {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent)
    .replace(HAZARDS, escape)
    .replace(/[\u2028\u2029]/g, escape);
}

/** A program's output as plain text: no colours, cursor movement or broken characters. */
export function plain(output: string): string {
  return stripVTControlCharacters(output)
    .replace(/\r+\n?/g, "\n")
    .replace(HAZARDS, "\ufffd")
    .toWellFormed();
}

export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`;
}

/** The end of a program's output, indented to follow a sentence. Stack frames would crowd out the cause. */
export function lastLines(output: string, most = 15): string {
  const lines = output.split("\n").filter((line) => line.trim() && !/^\s+at \S.*[\d)]( \{)?$/.test(line));
  return lines
    .slice(-most)
    .map((line) => `\n  ${clip(line, 300)}`)
    .join("");
}

export function count(n: number, noun: string): string {
  // `toLocaleString` would load the locales' data, which takes a tenth of a short command's time.
  return `${String(n).replace(/(?<!\.\d*)\B(?=(\d{3})+\b)/g, ",")} ${noun}${n === 1 ? "" : "s"}`;
}

export function listSome(items: readonly string[], most = 20): string {
  const rest = items.length - most;
  return items.slice(0, most).join(", ") + (rest > 0 ? ` and ${String(rest)} more` : "");
}

/** Every string in a parsed document, at any depth. */
export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

export function bullets(items: string[]): string {
  return items.map((item) => `- ${item.replaceAll("\n", "\n  ")}`).join("\n");
}

export type Section = [title: string, body: string | null | undefined | false];

/** Markdown, less the sections that have no body. */
export function sections(all: Section[]): string {
  return all.flatMap(([title, body]) => (body ? [`# ${title}\n\n${body}\n`] : [])).join("\n");
}

/** With a fence longer than any in the text, so that the text cannot close it. */
export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text.trimEnd()}\n${fence}`;
}
