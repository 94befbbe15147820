import { once } from "node:events";
import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { userOf } from "./container-spec.js";
import { WORKSPACE_SCRIPT, type Exec, type Purpose } from "./sandbox.js";
import { quote } from "./shell.js";

// An engine takes longer to start a process than most of our commands take to run. So a sandbox's first commands get
// shells that were started ahead. Each reads one line and becomes that command, whose exit status is still the engine's.

export interface Started {
  exec: Docker.Exec;
  socket: Duplex;
}

type Command = Pick<Exec, "argv" | "as" | "alone" | "env" | "stdin">;
type Place = Exec["as"] | "capture";

/**
 * A process can write to the input of any other of its user. So the worker's shells are for the checkout and the command
 * after it, and no gate's is still waiting once a repository's code has run. A capture is untrusted in any case.
 */
const AHEAD: Record<Purpose, Place[]> = {
  worker: ["worker", "worker", "capture"],
  verifier: ["worker", "worker", "observer"],
};

const AWAIT = 'IFS= read -r countersign_line && eval "$countersign_line"';
/** A capture and the observer both look at every file. */
const WARM = `${WORKSPACE_SCRIPT.join(" ")} warm </dev/null 2>/dev/null`;
/** A shell reads a byte at a time. */
const MAX_LINE = 16 * 1024;
const ANSWER_MS = 2000;

/** Starts one container's processes. */
export class Execs {
  private readonly shells: { place: Place; started: Promise<Started | undefined> }[] = [];

  constructor(private readonly container: Docker.Container) {}

  startAhead(purpose: Purpose): void {
    for (const place of AHEAD[purpose]) {
      // A line cannot hold a newline, so the shell has one as `$1`.
      const argv = ["/bin/sh", "-c", place === "worker" ? AWAIT : `${WARM}; ${AWAIT}`, "sh", "\n"];
      const started = this.startNow({ argv, as: place === "observer" ? place : "worker", stdin: [] });
      this.shells.push({ place, started: started.catch(() => undefined) });
    }
  }

  /** It uses up a shell even if it cannot run in one. */
  async start(command: Command): Promise<Started> {
    const index = this.shells.findIndex(({ place }) => place === (command.alone ? "capture" : command.as));
    const shell = index < 0 ? undefined : await this.shells.splice(index, 1)[0]?.started;
    const line = lineFor(command);
    if (shell && line !== undefined && !shell.socket.readableEnded && !shell.socket.destroyed) {
      shell.socket.write(command.alone ? `echo >&2; ${line}` : line);
      if (!command.alone || (await answers(shell.socket))) return shell;
    }
    shell?.socket.destroy();
    return this.startNow(command);
  }

  close(): void {
    for (const { started } of this.shells.splice(0)) void started.then((shell) => shell?.socket.destroy());
  }

  private async startNow({ argv, as, env, stdin }: Command): Promise<Started> {
    const Env = Object.entries({ HOME: `/home/${as}`, USER: as, ...env }).map(([name, value]) => `${name}=${value}`);
    const attach = { AttachStdin: stdin !== undefined, AttachStdout: true, AttachStderr: true };
    const exec = await this.container.exec({ Cmd: argv, User: userOf(as), Env, ...attach });
    const socket = await exec.start({ hijack: true, stdin: true });
    return { exec, socket: socket.on("error", () => undefined) };
  }
}

/** A worker can stop the shell that waits to capture it. Nothing is read, so the blank line reaches the caller. */
function answers(socket: Duplex): Promise<boolean> {
  return once(socket, "readable", { signal: AbortSignal.timeout(ANSWER_MS) }).then(
    () => true,
    () => false,
  );
}

/** Undefined for a command that some shell might read otherwise than the engine would. */
export function lineFor({ argv, env = {}, stdin }: Omit<Command, "as">): string | undefined {
  if (!Object.keys(env).every((name) => /^[a-z_]\w*$/i.test(name))) return undefined;
  const variables = Object.entries(env).map(([name, value]) => `export ${name}=${quote(value)}; `);
  const line = `${variables.join("")}exec ${argv.map(quote).join(" ")}${stdin ? "" : " </dev/null"}`;
  return line.length <= MAX_LINE && /^[\t -~]*$/.test(line) ? `${line}\n` : undefined;
}
