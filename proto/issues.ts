import { closest, distance } from "fastest-levenshtein";
import type * as z from "zod";
import { parseJson } from "./json.js";
import { clip, count } from "./text.js";

// What a schema found wrong, in words for whoever typed it.

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  object: "keys with values",
  record: "keys with values",
  array: "a list",
  int: "a whole number",
  number: "a number",
  boolean: "true or false",
};

const MOST_SHOWN = 10;

export function explainIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "unrecognized_keys") {
    const known = Object.keys((issue.inst as z.ZodObject).shape);
    return issue.keys
      .slice(0, MOST_SHOWN)
      .map((key) => explainKey(key, known))
      .join("\n");
  }
  if (issue.code === "invalid_key") return issue.issues[0]?.message;
  if (issue.input === undefined) return "is required";
  if (issue.code === "invalid_value") return `must be ${issue.values.map(String).join(" or ")}`;
  if (issue.code === "too_big" && issue.inclusive) return bound("at most", issue.maximum, issue.origin);
  if (issue.code === "too_small" && issue.inclusive) return bound("at least", issue.minimum, issue.origin);
  if (issue.code !== "invalid_type") return undefined;
  return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}${quotingHint(issue.expected, issue.input)}`;
}

function bound(side: string, limit: number | bigint, origin: string): string | undefined {
  if (origin === "string") return `must have ${side} ${count(Number(limit), "character")}`;
  return origin === "number" ? `must be ${side} ${String(limit)}` : undefined;
}

function quotingHint(expected: string, input: unknown): string {
  if (expected === "string") return Array.isArray(input) ? "" : "; put the value in quotes";
  return typeof input === "string" && typeof parseJson(input) === expected ? "; take the quotes off" : "";
}

function explainKey(key: string, known: string[]): string {
  const meant = nearestKey(key.slice(0, 100), known);
  const advice = meant ? `Did you mean "${meant}"?` : `The keys here are ${known.join(", ")}.`;
  return `unknown key ${JSON.stringify(clip(key, 100))}. ${advice}`;
}

function nearestKey(key: string, known: string[]): string | undefined {
  const typed = key.toLowerCase();
  const letters = (word: string): string => word.split("").sort().join("");
  const nearest = closest(typed, known);
  return (
    // Two letters that changed places count as two edits, which is too many for a short key.
    known.find((name) => letters(name) === letters(typed)) ??
    (known.length > 0 && distance(typed, nearest) <= nearest.length / 3 ? nearest : undefined) ??
    known.find((name) => typed.length > 2 && name.includes(typed)) ??
    known.find((name) => typed.split(/[\s_-]/).includes(name))
  );
}

/** The first few, each with the field to point `at`. Unknown keys come first, since a misspelt one is also missing. */
export function worstIssues(issues: z.core.$ZodIssue[]): { path: PropertyKey[]; at: PropertyKey[]; message: string }[] {
  const unknown = issues.filter((issue) => issue.code === "unrecognized_keys");
  const others = issues.filter((issue) => issue.code !== "unrecognized_keys");
  return [
    ...unknown
      .slice(0, MOST_SHOWN)
      .flatMap(({ path, keys, message }) =>
        message.split("\n").map((line, index) => ({ path, at: [...path, keys[index] ?? ""], message: line })),
      ),
    ...others.slice(0, MOST_SHOWN).map(({ path, message }) => ({ path, at: path, message })),
  ].slice(0, MOST_SHOWN);
}

export function describeIssue({ path, message }: { path: PropertyKey[]; message: string }): string {
  const field = path.map((key) => (typeof key === "number" ? `[${String(key)}]` : `.${String(key)}`)).join("");
  return `${field && `${clip(field.replace(/^\./, ""), 300)}: `}${clip(message, 1000)}`;
}
