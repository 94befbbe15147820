import { useState } from "preact/hooks";
import { clip, visible } from "../../proto/text.js";
import { recall, remember } from "../storage.js";
import type { Line } from "./parse.js";

export interface Comment {
  path: string;
  line: Line;
  text: string;
}

export interface Comments {
  all: Comment[];
  on: (path: string, line: Line) => Comment | undefined;
  /** With no text, takes the line's comment away. */
  set: (path: string, line: Line, text?: string) => void;
  clear: () => void;
}

/** Unsent comments on one delta. They outlast a reload and a new sign-in, but not the tab. */
export function useComments(delta: string | null): Comments {
  const key = `comments.${String(delta)}`;
  const [edited, setEdited] = useState<Record<string, Comment[] | undefined>>({});
  const all = edited[key] ?? (recall("sessionStorage", key) as Comment[] | null) ?? [];
  const save = (comments: Comment[]): void => {
    remember("sessionStorage", key, comments);
    setEdited({ ...edited, [key]: comments });
  };
  const on: Comments["on"] = (path, { before, after }) =>
    all.find((each) => each.path === path && each.line.before === before && each.line.after === after);
  return {
    all,
    on,
    set(path, line, text) {
      const others = all.filter((each) => each !== on(path, line));
      save(text ? [...others, { path, line: { ...line, text: clip(line.text, 300) }, text }] : others);
    },
    clear: () => save([]),
  };
}

export function placeOf({ path, line: { before, after } }: Omit<Comment, "text">): string {
  return after === undefined ? `${path}:${String(before)} (removed)` : `${path}:${String(after)}`;
}

/** The worker is told this, so each comment quotes its line. */
export function revisionOf(summary: string | undefined, comments: Comment[]): string {
  const quoted = comments.map((each) => `${visible(`On ${placeOf(each)}\n> ${each.line.text}`)}\n${each.text}`);
  return [summary, ...quoted].filter(Boolean).join("\n\n");
}
