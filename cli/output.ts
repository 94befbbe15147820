import { AsyncLocalStorage } from "node:async_hooks";
import { styleText } from "node:util";
import { EXIT_CODES, type Status } from "../proto/status.js";
import type { Log } from "../proto/telemetry/log.js";
import { inertJson, visible } from "../proto/text.js";

/** The flags that every command takes. */
export interface Options {
  json?: boolean;
  config?: string;
  server?: string;
  fingerprint?: string;
}

/** What a command returns. The exit code follows from the document's status. */
export interface Report {
  document: { status: Status; [field: string]: unknown };
  /** For people. Anything in it that a model or a file wrote must have been through `visible` or `paint`. */
  text: string;
}

type Style = Parameters<typeof styleText>[0];

export function paint(style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  const coloured = stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return coloured ? styleText(style, visible(text), { validateStream: false }) : visible(text);
}

export function ok(message: string, fields: object = {}): Report {
  return { document: { version: 1, status: "ok", message, ...fields }, text: visible(message) };
}

let log: Log | undefined;

/** From now on, what would be printed for people is a record in this log. */
export function divertTo(destination: Log): void {
  log = destination;
}

export function print(
  { document, text }: Report,
  { json }: Options,
  stream: NodeJS.WriteStream = process.stdout,
): void {
  process.exitCode = EXIT_CODES[document.status];
  if (json) process.stdout.write(`${inertJson(document, 2)}\n`);
  else if (log) log[document.status === "ok" ? "info" : "error"]({ status: document.status }, String(document.message));
  else if (text) stream.write(`${text}\n`);
}

/** Work that runs in this has what it tells kept for its own caller, and not printed. */
export const told = new AsyncLocalStorage<string[]>();

/** Progress and warnings. They go to standard error, so that standard output stays one document. */
export function tell(message: string): void {
  const kept = told.getStore();
  if (kept) kept.push(message);
  else if (log) log[message.startsWith("Warning: ") ? "warn" : "info"](message);
  else process.stderr.write(`${visible(message)}\n`);
}

export function isInteractive({ json }: Options): boolean {
  return !json && process.stdin.isTTY && process.stdout.isTTY;
}
