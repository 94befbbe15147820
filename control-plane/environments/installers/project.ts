import type { Files } from "../files.js";

/** A folder whose dependencies one installer manages. Paths start from the repository's root. */
export interface Project {
  installer: string;
  cwd: string;
  /** The file that gave it away. */
  found: string;
  /** The program that the image must have. */
  toolchain: string;
  /** Matches a command that is of no use without this project's dependencies. */
  usedBy: RegExp;
  /** Command lines that fetch or prepare the installer, and the ones that install. */
  tools: string[];
  install: string[];
  /** Said to the caller in place of what was detected, when nothing can be installed. */
  unlocked?: string;
  /** Files that declare dependencies, as set-up sees them. A worker's changes to these reach a private environment. */
  manifests: Map<string, string>;
  /** Only set-up writes these. */
  locks: string[];
  /** Patterns for the other files that set-up sees. They can hold code, so it only ever sees reviewed ones. */
  others: string[];
  /** A pattern for any file that could become one of the `manifests`. */
  candidates: string[];
  env?: Record<string, string>;
  offline_env?: Record<string, string>;
  path?: { before?: string[]; after?: string[] };
  /** What it installs can run at the start of the next command, so no command may follow its update. */
  installsLiveCode?: boolean;
  /** What set-up may see of a worker's manifest. Throws an `Error` that says why if it may see none of it. */
  accept(reviewed: string | undefined, proposed: string): string;
  /** Commands that bring the lock files and what is installed up to the manifests, and run no install script. */
  update(reviewed: Map<string, string>, proposed: Map<string, string>): string[];
}

/** `commands` are the repository's own set-up commands, if it has any. */
export type Installer = (files: Files, cwd: string, commands: string) => Promise<Project | undefined>;

export async function readAll(
  files: Files,
  paths: string[],
  reduce = (text: string): string => text,
): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  for (const path of paths) {
    const text = await files.text(path);
    if (text !== undefined) texts.set(path, reduce(text));
  }
  return texts;
}

/** pip ends a line at any of these. */
export const LINE = /[^\n\r\v\f\x85\u2028\u2029]+/g;

/** Trimmed, and without the blank ones. */
export function linesOf(text: string): string[] {
  return (text.match(LINE) ?? []).map((line) => line.trim()).filter(Boolean);
}

/** The lines of `proposed` that `reviewed` does not have. */
export function addedLines(reviewed: string | undefined, proposed: string): string[] {
  const known = new Set(linesOf(reviewed ?? ""));
  return linesOf(proposed).filter((line) => !known.has(line));
}
