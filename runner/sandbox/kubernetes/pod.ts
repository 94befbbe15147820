import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { untilAborted } from "../../../proto/signals.js";
import { messageOf } from "../../../proto/status.js";
import { clip, plain } from "../../../proto/text.js";
import { Stop, type Exec } from "../sandbox.js";
import { quote } from "../shell.js";
import { ApiFailure, type Api } from "./api.js";
import type { ExecStream } from "./exec-stream.js";
import { POD_SCRIPT, type Container } from "./pod-spec.js";
import { isRunning, whyHopeless, whyUnlucky, whyWaiting } from "./pod-status.js";

/** As in worker-image/pod.sh. */
const SUCCEEDED = 213;
const POLL_MS = { first: 200, most: 2000 };
const QUERY_MS = 120_000;

export interface Command extends Pick<Exec, "argv" | "env" | "stdin" | "onOutput"> {
  container: Container;
  /** One of pod.sh's ways to run it. */
  how: "exec" | "sweep" | "relay";
  maxFileMb?: number;
}

/** One pod, and the commands run in it. */
export class Pod {
  private creating?: Promise<void>;

  constructor(
    private readonly api: Api,
    readonly name: string,
    private readonly ended: AbortSignal,
  ) {}

  /** Resolves once all its containers run. A quota that is used up, or a busy API server, is waited for. */
  async launch(spec: V1Pod, seconds: number): Promise<V1Pod> {
    const unavailable = (cause: string): Stop =>
      new Stop("sandbox_unavailable", `A sandbox's pod could not start: ${clip(plain(cause), 2000)}`);
    const lost = (cause: string): Stop =>
      new Stop("sandbox_lost", `its pod could not start: ${clip(plain(cause), 2000)}`);
    let created = false;
    let obstacle = "";
    const running = await this.poll(seconds * 1000, async () => {
      try {
        if (!created) await (this.creating = this.api.create(spec).catch(unlessItExists));
        created = true;
        const pod = await this.api.get(this.name);
        if (!pod || pod.metadata?.deletionTimestamp) throw new Stop("sandbox_lost", "its pod was deleted");
        const unlucky = whyUnlucky(pod);
        if (unlucky !== undefined) throw lost(unlucky);
        const hopeless = whyHopeless(pod);
        if (hopeless !== undefined) throw unavailable(hopeless);
        obstacle = whyWaiting(pod);
        return isRunning(pod) ? pod : undefined;
      } catch (error) {
        if (!(error instanceof ApiFailure) || !(created || mayPass(error))) throw error;
        obstacle = error.message;
        return undefined;
      }
    });
    if (running) return running;
    throw lost(`after ${String(seconds)} s (runner.kubernetes.start_timeout_seconds), ${obstacle}`);
  }

  /** Call it once `ended` has aborted. A request to create the pod may still be on its way, and would come second. */
  async delete(): Promise<void> {
    await this.creating?.catch(() => undefined);
    await this.api.delete(this.name);
  }

  /** Waits for `look` to find something in the pod's record, which trails the node by a second or two. */
  find<T>(ms: number, look: (pod: V1Pod | undefined) => T | undefined, signal?: AbortSignal): Promise<T | undefined> {
    return this.poll(ms, () => this.api.get(this.name).then(look, () => undefined), signal);
  }

  open(container: Container, ...args: string[]): Promise<ExecStream> {
    return this.api.exec(this.name, container, [...POD_SCRIPT, ...args]);
  }

  /** Returns its exit status. If a signal aborts, the process goes on. */
  async run(command: Command, ...signals: AbortSignal[]): Promise<number> {
    const { container, how, stdin = [], onOutput } = command;
    const opening = this.open(container, how);
    const finish = async (stream: ExecStream): Promise<number> => {
      stream.stdin.write(commandLine(command));
      // A program need not read its input. If the input itself breaks off, the program sees it end early.
      void pipeline(stdin, stream.stdin, { end: false })
        .catch(() => undefined)
        .finally(() => stream.stdin.end());
      for await (const [name, chunk] of stream.output()) await onOutput(name, chunk);
      const exitCode = stream.exitCode();
      return exitCode === SUCCEEDED ? 0 : exitCode;
    };
    try {
      return await untilAborted(finish(await untilAborted(opening, this.ended, ...signals)), this.ended, ...signals);
    } finally {
      opening.then(
        (stream) => {
          stream.close();
        },
        () => undefined,
      );
    }
  }

  /** What a short command of ours prints. */
  async ask(container: Container, argv: string[]): Promise<string> {
    const printed = { stdout: "", stderr: "" };
    const onOutput: Exec["onOutput"] = (stream, chunk) => {
      printed[stream] = (printed[stream] + chunk.toString()).slice(0, 4000);
    };
    const exitCode = await this.run({ container, how: "exec", argv, onOutput }, AbortSignal.timeout(QUERY_MS)).catch(
      (error: unknown) => {
        throw error instanceof Stop ? error : new Stop("sandbox_lost", messageOf(error));
      },
    );
    if (exitCode === 0) return printed.stdout;
    throw new Stop(
      "sandbox_lost",
      `a check ended with exit code ${String(exitCode)} (${plain(printed.stderr).trim()})`,
    );
  }

  private async poll<T>(ms: number, look: () => Promise<T | undefined>, signal = this.ended): Promise<T | undefined> {
    const deadline = Date.now() + ms;
    for (let pause = POLL_MS.first; Date.now() < deadline; pause = Math.min(pause * 1.05, POLL_MS.most)) {
      signal.throwIfAborted();
      const found = await look();
      if (found !== undefined) return found;
      await untilAborted(sleep(pause), signal);
    }
    return undefined;
  }
}

function commandLine({ container, argv, env, maxFileMb }: Command): string {
  const variables = Object.entries({ HOME: `/home/${container}`, USER: container, ...env });
  const steps = [
    "ulimit -c 0",
    ...(maxFileMb === undefined ? [] : [`ulimit -f ${String(maxFileMb * 2048)}`]),
    `export ${variables.map(([name, value]) => quote(`${name}=${value}`)).join(" ")}`,
    `exec ${argv.map(quote).join(" ")}`,
  ];
  return `${steps.join(" && ")}\n`;
}

/** An earlier try was carried out, though it was answered with an error. */
function unlessItExists(error: unknown): void {
  if (!(error instanceof ApiFailure && error.code === 409 && error.message.includes("already exists"))) throw error;
}

function mayPass({ code = 0, message }: ApiFailure): boolean {
  return code === 409 || code === 429 || code >= 500 || message.includes("exceeded quota");
}
