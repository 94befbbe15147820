import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import type { Outcome } from "../../proto/invocation.js";
import { onAbort } from "../../proto/signals.js";
import type { Bytes } from "../../proto/streams.js";

/** Where the shim listens inside a sandbox. It is not a port that a project's own tests are likely to want. */
export const MODEL_PORT = 19_283;
/** Set-up's proxy. */
export const PROXY_PORT = 19_284;

/** Only set-up has a proxy. */
export type Role = "sandbox" | "setup";

/** What a task's sandbox will run. */
export type Purpose = "worker" | "verifier";

/** The shim's arguments. */
export function portsOf(role: Role): string[] {
  return (role === "setup" ? [MODEL_PORT, PROXY_PORT] : [MODEL_PORT]).map(String);
}

export const WORKSPACE_SCRIPT = ["/bin/sh", "/opt/countersign/workspace.sh"];

/** These match worker-image/install.sh. */
export const UIDS = { shim: 61_000, worker: 61_001, observer: 61_002 };

/** Its value is the runner's instance id, so that a runner knows its own sandboxes. */
export const RUNNER_LABEL = "countersign.runner";

/** One of the engine's volumes, which a sandbox can read at `path` and cannot change. */
export interface Volume {
  name: string;
  path: string;
}

/** Ends an invocation with this outcome. */
export class Stop extends Error {
  constructor(
    readonly outcome: Outcome,
    message = "",
  ) {
    super(message);
  }
}

export type Output = AsyncIterable<["stdout" | "stderr", Buffer]>;

export interface Exec {
  argv: string[];
  /** The worker owns the workspace. The observer can read it, and the worker cannot signal or trace the observer. */
  as: "worker" | "observer";
  /** The command begins by killing every other process of its user. */
  alone?: boolean;
  env?: Record<string, string>;
  stdin?: Bytes;
  /** No more is read until a returned promise settles. */
  onOutput: (stream: "stdout" | "stderr", chunk: Buffer) => void | Promise<void>;
  /** Makes `exec` throw the signal's reason. The process itself goes on. */
  signal?: AbortSignal;
}

export type PipePath = "/model" | "/registry";
export type PipeHandler = (call: ServerHttp2Stream, headers: IncomingHttpHeaders) => void;

/** One throwaway container or pod, with no network but its pipe. */
export interface Sandbox {
  /** The engine's name for it. */
  readonly id: string;
  /** What it was started from. */
  readonly image: string;
  /** Aborts when it dies or is destroyed. */
  readonly ended: AbortSignal;
  /** Resolves once the shim has set up `localhost` and is listening. */
  ready(): Promise<void>;
  /** Returns the exit status that the engine reports. Throws a `Stop` if the sandbox dies or passes a limit. */
  exec(exec: Exec): Promise<number>;
  /** With no handler, model calls and connections to the proxy are refused. */
  serve(path: PipePath, handler: PipeHandler | undefined): void;
  /** Whether the memory limit has killed a process. Call it after a failure, with that failure's exit status. */
  ranOutOfMemory(exitCode: number): Promise<boolean>;
  /** With their threads. Absent where `sandbox.processes` is not the limit. */
  countProcesses?(): Promise<number>;
  /** Keeps what set-up installed, as the cache's image for `key`. */
  save(key: string): Promise<void>;
  /** Safe at any time, and more than once. Never rejects. One that is `done` with its work may be removed a moment later. */
  destroy(options?: { done: boolean }): Promise<void>;
}

/** Destroys the sandbox when `signal` aborts. One that has died needs that too, or the reaper takes it to be in use. */
export function tie(sandbox: Sandbox, signal: AbortSignal): void {
  onAbort([signal], () => void sandbox.destroy());
}
