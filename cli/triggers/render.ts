import { visible } from "../../proto/text.js";
import { renderTable } from "../render/table.js";

/** To the minute, as a clock in that zone shows it. */
export function clock(time: string, timeZone = "UTC"): string {
  return new Date(time).toLocaleString("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
}

/** Nothing, if there are no rows. */
export function table(heading: string[], rows: string[][]): string {
  return rows.length > 0 ? renderTable([heading, ...rows]) : "";
}

export function problems(all: { name: string; problem: string | null }[]): string[] {
  return all.flatMap(({ name, problem }) => (problem === null ? [] : [`${name} cannot work: ${problem}`]));
}

export function paragraphs(...parts: (string | false | null)[]): string {
  return visible(parts.filter(Boolean).join("\n\n"));
}
