import { createWriteStream } from "node:fs";
import { finished } from "node:stream/promises";
import { promisify } from "node:util";
import { viewsOf, type Manifest } from "../proto/invocation.js";
import type { Bytes } from "../proto/streams.js";
import { plain } from "../proto/text.js";
import { Stop, WORKSPACE_SCRIPT, type Exec, type Sandbox } from "./sandbox/sandbox.js";

// Calls worker-image/workspace.sh.

const TIME_LIMIT_MS = 15 * 60_000;
const KEPT_OUTPUT = 64 * 1024;

/** For agents, gates and services, or with `online` for set-up. `CI` keeps test runners out of watch mode. */
export function workloadEnv({ environment }: Manifest, { online = false } = {}): Record<string, string> {
  const always = { CI: "true", NO_COLOR: "1", npm_config_update_notifier: "false" };
  if (!environment) return always;
  const { env, offline_env, path } = environment;
  const paths = { COUNTERSIGN_PATH_BEFORE: path.before.join(":"), COUNTERSIGN_PATH_AFTER: path.after.join(":") };
  return { ...always, ...(online ? {} : offline_env), ...env, ...paths };
}

export function inWorkspace(argv: string[], cwd = "."): string[] {
  return [...WORKSPACE_SCRIPT, "run", cwd, ...argv];
}

/** Writes `files` into an emptied `folder`, and then runs `argv`. */
export function withFiles(folder: string, files: Record<string, string>, argv: string[]): string[] {
  return [...WORKSPACE_SCRIPT, "configure", folder, ...Object.entries(files).flat(), "--", ...argv];
}

/** What a command from `inWorkspace` could not find, if that is why it failed. */
export function whatWasMissing(exitCode: number, output: string): string | undefined {
  if (exitCode !== 127) return undefined;
  // A shell or a script's first line can be what fails to find the program.
  const indirect = /: ['‘]?([\w.+-]{1,100})['’]?: (not found|command not found|No such file or directory)$/m.exec(
    output,
  )?.[1];
  return (
    /^countersign: missing: (.{1,300})/.exec(output)?.[1] ??
    (indirect && `the program ${indirect} is not in the sandbox`)
  );
}

export interface Checkout {
  snapshot: string;
  tree: string;
  pack: Bytes;
  /** Programs to look for, on the `PATH` that `env` gives. */
  programs?: string[];
  env?: Record<string, string>;
  /** Gates will run in it, so its fingerprint is wanted. */
  observed?: boolean;
}

export async function checkOut(
  sandbox: Sandbox,
  { snapshot, tree, pack, programs = [], env = {}, observed = false }: Checkout,
): Promise<{ fingerprint: string; missing: string[] }> {
  const paths = Object.entries(env).filter(([name]) => name.startsWith("COUNTERSIGN_PATH_"));
  const { exitCode, stdout, stderr } = await script(sandbox, ["checkout", snapshot, tree, ...programs], {
    stdin: pack,
    env: { ...Object.fromEntries(paths), COUNTERSIGN_UNOBSERVED: observed ? "" : "1" },
  });
  if (exitCode !== 0) throw new Stop("sandbox_lost", `the snapshot could not be unpacked (${stderr})`);
  const [fingerprint = "", ...missing] = Buffer.from(stdout, "latin1").toString().split("\n").filter(Boolean);
  return { fingerprint, missing };
}

export async function refreshIndex(sandbox: Sandbox): Promise<void> {
  const { exitCode, stderr } = await script(sandbox, ["refresh"]);
  if (exitCode !== 0) throw new Stop("sandbox_lost", `the snapshot could not be cached (${stderr})`);
}

/** Makes a set-up container fit to be saved, and returns its `locks` as a capture. */
export async function settle(sandbox: Sandbox, inputs: string, locks: string[]): Promise<Buffer> {
  const chunks: Buffer[] = [];
  const { exitCode, stderr } = await script(sandbox, ["settle", inputs, ...locks], {
    alone: true,
    onStdout: (chunk) => void chunks.push(chunk),
  });
  if (exitCode !== 0) throw new Stop("setup_failed", `What set-up installed could not be saved: ${stderr}`);
  return Buffer.concat(chunks);
}

/** Ends the worker's processes and writes its changes to `file`, up to `maxBytes`. Returns git's warnings. */
export async function capture(sandbox: Sandbox, manifest: Manifest, file: string, maxBytes: number): Promise<string> {
  const { snapshot, tree } = viewsOf(manifest);
  const spool = createWriteStream(file).on("error", () => undefined);
  const write = promisify(spool.write.bind(spool) as (chunk: Buffer, done: (error?: Error | null) => void) => boolean);
  const full = new AbortController();
  let size = 0;
  try {
    const { exitCode, stderr } = await script(sandbox, ["capture", snapshot, tree], {
      alone: true,
      stop: full,
      async onStdout(chunk) {
        await write(chunk);
        size += chunk.length;
        if (size > maxBytes) full.abort(new Error("full"));
      },
    });
    if (exitCode !== 0) throw new Stop("agent_failed", `its changes could not be read (${stderr})`);
    return stderr;
  } catch (error) {
    // Sealing sees a capture that is over the limit, and says so.
    if (size > maxBytes) return "";
    throw error;
  } finally {
    await finished(spool.end());
  }
}

interface ScriptOptions extends Partial<Pick<Exec, "as" | "alone" | "stdin" | "env">> {
  onStdout?: (chunk: Buffer) => void | Promise<void>;
  stop?: AbortController;
  /** How long it may wait for its input, on top of the time limit. */
  waitsMs?: number;
}

export async function script(
  sandbox: Sandbox,
  args: string[],
  options: ScriptOptions = {},
): Promise<{ exitCode: number; stdout: string; stderr: string }> {
  const { as = "worker", alone, stdin, env, onStdout, stop = new AbortController(), waitsMs = 0 } = options;
  const timer = setTimeout(() => {
    stop.abort(new Stop("sandbox_unavailable", `The sandbox's ${String(args[0])} step did not end.`));
  }, TIME_LIMIT_MS + waitsMs);
  const output = { stdout: "", stderr: "" };
  try {
    const exitCode = await sandbox.exec({
      argv: [...WORKSPACE_SCRIPT, ...args],
      as,
      alone,
      env,
      stdin,
      signal: stop.signal,
      async onOutput(stream, chunk) {
        if (stream === "stdout" && onStdout) await onStdout(chunk);
        else if (output[stream].length < KEPT_OUTPUT) output[stream] += chunk.toString("latin1");
      },
    });
    return {
      exitCode,
      stdout: output.stdout,
      stderr: plain(Buffer.from(output.stderr.slice(0, 1000), "latin1").toString()).trim(),
    };
  } finally {
    clearTimeout(timer);
  }
}
