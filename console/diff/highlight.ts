import { diffWordsWithSpace } from "diff";
import { common, createLowlight } from "lowlight";
import type { Line } from "./parse.js";

export type Token = [text: string, classes: string];

type Tree = ReturnType<typeof lowlight.highlight>["children"];

const lowlight = createLowlight(common);

/** Beyond these, a grammar or a comparison could hold the page up. */
const MOST_CHARACTERS = 12_000;
const MOST_EDITS = 12;

/** The tokens of each line, which always join to its text. */
export function highlight(path: string, lines: Line[]): Map<Line, Token[]> {
  const tokens = new Map<Line, Token[]>();
  if (lines.reduce((sum, { text }) => sum + text.length, 0) > MOST_CHARACTERS) return tokens;
  const extension = path.replace(/^.*[./]/s, "").toLowerCase();
  const language = lowlight.registered(extension) ? extension : "plaintext";
  for (const hunk of runs(lines, ({ kind, text }) => kind !== "remark" || text.startsWith("\\"))) {
    // Each side is a program by itself, and the two together are none.
    for (const kind of ["removed", "added"]) {
      const side = hunk.filter((line) => line.kind === kind || line.kind === "same");
      const split = splitLines(lowlight.highlight(language, side.map(({ text }) => text).join("\n")).children);
      for (const [index, line] of side.entries()) {
        const found = split[index] ?? [];
        tokens.set(line, found.map(([text]) => text).join("") === line.text ? found : [[line.text, ""]]);
      }
    }
  }
  for (const run of runs(lines, ({ kind }) => kind === "added" || kind === "removed")) markWords(run, tokens);
  return tokens;
}

function runs(lines: Line[], belongs: (line: Line) => boolean): Line[][] {
  const all: Line[][] = [[]];
  for (const line of lines) {
    if (belongs(line)) all.at(-1)?.push(line);
    else all.push([]);
  }
  return all.filter((run) => run.length > 0);
}

function splitLines(nodes: Tree, classes = "", lines: Token[][] = [[]]): Token[][] {
  for (const node of nodes) {
    if (node.type === "element") splitLines(node.children, (node.properties.className as string[]).join(" "), lines);
    if (node.type !== "text") continue;
    for (const [index, text] of node.value.split("\n").entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push([text, classes]);
    }
  }
  return lines;
}

/** Where as many lines come as go, marks the words in which each pair differs. */
function markWords(run: Line[], tokens: Map<Line, Token[]>): void {
  const removed = run.filter(({ kind }) => kind === "removed");
  const added = run.filter(({ kind }) => kind === "added");
  if (removed.length !== added.length) return;
  for (const [index, before] of removed.entries()) {
    const after = added[index];
    const parts = after && diffWordsWithSpace(before.text, after.text, { maxEditLength: MOST_EDITS });
    if (!after || !parts) continue;
    for (const [line, other] of [
      [before, "added"],
      [after, "removed"],
    ] as const) {
      const own = parts.filter((part) => !part[other]);
      tokens.set(
        line,
        overlay(
          tokens.get(line) ?? [],
          own.map((part) => [part.value, part.added || part.removed ? " changed" : ""]),
        ),
      );
    }
  }
}

/** Cuts one text wherever either list does, and gives each piece the classes of both. */
function overlay(tokens: Token[], marks: Token[]): Token[] {
  const pieces: Token[] = [];
  for (const [whole, classes] of tokens) {
    for (let text = whole; text;) {
      const [marked, mark] = marks.shift() ?? [text, ""];
      pieces.push([text.slice(0, marked.length), classes + mark]);
      if (marked.length > text.length) marks.unshift([marked.slice(text.length), mark]);
      text = text.slice(marked.length);
    }
  }
  return pieces;
}
