import { Prisma } from "../prisma/generated/client.js";

// Goals as they are searched. The database cannot do this itself: what it takes for a letter depends on its locale.

/** Of a longer goal, only the start is searched. */
const MAX_CHARACTERS = 10_000;

const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
  .map((script) => String.raw`\p{sc=${script}}`)
  .join("");

/** A run of letters and digits, or any other single character, which covers the scripts that have no spaces. */
const TERM = new RegExp(String.raw`(?:(?![${UNSPACED}])[\p{L}\p{N}\p{M}]){1,64}|[^\s\p{Cc}\p{Cs}]`, "gu");

function termsOf(text: string): string[] {
  // By way of capitals, ß meets ss and ı meets i. Two letters would still come back in a second form.
  const folded = text.normalize("NFKC").toUpperCase().toLowerCase().replaceAll("ς", "σ").replaceAll("i\u0307", "i");
  return folded.match(TERM) ?? [];
}

/** For the column `task.words`. */
export function wordsOf(goal: string): string {
  return termsOf(goal.slice(0, MAX_CHARACTERS)).join(" ");
}

/** Each word that was typed starts a word of the goal. `indexed` holds wherever `exact` does, and has an index. */
export function matching(typed: string): { exact: Prisma.Sql; indexed: Prisma.Sql } {
  const words = typed
    .split(/\s+/)
    .map(termsOf)
    .filter((terms) => terms.length > 0);
  if (words.length === 0) return { exact: Prisma.sql`false`, indexed: Prisma.sql`false` };
  const found = words.map((terms) => Prisma.sql`strpos(' ' || task.words, ${` ${terms.join(" ")}`}) > 0`);
  const query = words.map((terms) => `${terms.map((term) => `'${term.replace(/['\\]/, "\\$&")}'`).join(" & ")}:*`);
  return {
    exact: Prisma.join(found, " AND "),
    indexed: Prisma.sql`array_to_tsvector(string_to_array(task.words, ' ')) @@ ${query.join(" & ")}::text::tsquery`,
  };
}
