import { createReadStream } from "node:fs";
import type { V1Pod } from "@kubernetes/client-node";
import type { SandboxLimits } from "../../../proto/sandbox-limits.js";
import { untilAborted } from "../../../proto/signals.js";
import { messageOf } from "../../../proto/status.js";
import { plain } from "../../../proto/text.js";
import { Excerpt } from "../../output.js";
import { DiskLimit, overDisk } from "../disk-limit.js";
import { Pipe } from "../pipe.js";
import { portsOf, Stop, type Exec, type PipeHandler, type PipePath, type Role, type Sandbox } from "../sandbox.js";
import { KILLED } from "../shell.js";
import type { Api } from "./api.js";
import type { Archives } from "./archives.js";
import type { ExecStream } from "./exec-stream.js";
import { FILES_VOLUME, FOLDERS, POD_SCRIPT } from "./pod-spec.js";
import { hasEnded, statusOf } from "./pod-status.js";
import { Pod, type Command } from "./pod.js";

const DISK_POLL_MS = 5000;
const WAIT_MS = { restart: 90_000, lastWords: 10_000, transfer: 30 * 60_000 };
const SAVED = [FOLDERS.workspace, FOLDERS.state, FOLDERS.home].map((path) => path.slice(1));

export class PodSandbox implements Sandbox {
  readonly pod: Pod;
  private readonly ending = new AbortController();
  readonly ended = this.ending.signal;
  private readonly removing = new AbortController();
  private readonly disk: DiskLimit;
  private shim?: { stream: ExecStream; pipe: Pipe };
  private removal?: Promise<void>;
  /** Of the worker's container. */
  private life = { started: 0, restarts: 0, outOfMemory: false };

  constructor(
    api: Api,
    private readonly archives: Archives,
    readonly id: string,
    readonly image: string,
    private readonly limits: SandboxLimits,
    private readonly onRemoved: () => void,
  ) {
    this.pod = new Pod(api, id, this.ended);
    this.disk = new DiskLimit(limits.disk_mb);
  }

  /** Starts the shim. From here on, the pod ends when this process does. */
  async connect(role: Role): Promise<void> {
    const stream = await this.pod.open("shim", "pipe", ...portsOf(role));
    const pipe = new Pipe(stream.stdin, stream.output(), role, (cause) => {
      this.ending.abort(new Stop("sandbox_lost", cause));
    });
    this.shim = { stream, pipe };
    if (this.removal) this.disconnect();
  }

  /** Unpacks the environment, if the image has one. Only what is written after that counts against the disk limit. */
  async fill(): Promise<void> {
    const archive = this.archives.fileOf(this.image);
    if (archive !== undefined) {
      const failure = await this.tar(["-xpzf", "-"], { stdin: createReadStream(archive) });
      if (failure !== undefined) {
        // The next try sets it up again.
        await this.archives.discard(archive);
        throw new Stop("sandbox_lost", `the environment could not be unpacked (${failure})`);
      }
    }
    const { started, bytes } = await this.vitals(Object.values(FOLDERS));
    this.life.started = started;
    const written = async (): Promise<number> => (await this.vitals(Object.values(FOLDERS))).bytes - bytes;
    void this.disk.watch(written, DISK_POLL_MS, this.ended).then((stop) => {
      if (!stop) return;
      this.ending.abort(stop);
      void this.destroy();
    });
  }

  async ready(): Promise<void> {
    if (this.shim) await untilAborted(this.shim.pipe.ready, this.ended);
  }

  async exec({ as: container, alone, signal, ...command }: Exec): Promise<number> {
    const signals = [this.disk.signal, ...(signal ? [signal] : [])];
    const how = alone ? "sweep" : container === "worker" ? "relay" : "exec";
    this.disk.execs += 1;
    try {
      const exitCode = await this.pod.run({ ...command, container, how, maxFileMb: this.limits.disk_mb }, ...signals);
      // A container that dies takes its processes along, and that is no verdict on them.
      if (exitCode === KILLED && container === "worker") {
        await untilAborted(this.confirmAlive(), this.ended, ...signals);
      }
      return exitCode;
    } catch (error) {
      if (!this.ended.aborted) for (const each of signals) each.throwIfAborted();
      const stop = error instanceof Stop ? error : new Stop("sandbox_lost", messageOf(error));
      throw stop.outcome === "sandbox_lost" ? ((await this.eviction()) ?? stop) : stop;
    } finally {
      this.disk.execs -= 1;
    }
  }

  serve(path: PipePath, handler: PipeHandler | undefined): void {
    this.shim?.pipe.handlers.set(path, handler);
  }

  async ranOutOfMemory(): Promise<boolean> {
    return this.life.outOfMemory || ((await this.vitals().catch(() => undefined))?.kills ?? 0) > 0;
  }

  save(key: string): Promise<void> {
    return this.archives.write(key, this.image, async (write) => {
      const failure = await this.tar(["-c", "--format=posix", "-I", "gzip -1", "-f", "-", ...SAVED], { write });
      if (failure !== undefined) throw new Stop("setup_failed", `What set-up installed could not be saved: ${failure}`);
    });
  }

  destroy(): Promise<void> {
    return (this.removal ??= this.remove());
  }

  private async remove(): Promise<void> {
    this.ending.abort(new Stop("sandbox_lost", "it was removed"));
    this.removing.abort();
    this.disconnect();
    // If this fails, the pod still ends with its shim, and the reaper finds it by its label.
    await this.pod.delete().catch(() => undefined);
    this.onRemoved();
  }

  private disconnect(): void {
    this.shim?.pipe.close();
    this.shim?.stream.close();
  }

  /** Returns what went wrong, if anything. */
  private async tar(
    args: string[],
    { stdin, write }: Pick<Exec, "stdin"> & { write?: (chunk: Buffer) => Promise<void> },
  ): Promise<string | undefined> {
    const stderr = new Excerpt(500);
    const onOutput: Exec["onOutput"] = async (stream, chunk) => {
      if (stream === "stdout") await write?.(chunk);
      else stderr.add(chunk.toString());
    };
    const command: Command = { container: "worker", how: "exec", argv: ["tar", "-C", "/", ...args], stdin, onOutput };
    const exitCode = await this.pod.run(command, AbortSignal.timeout(WAIT_MS.transfer));
    if (exitCode === KILLED) throw new Stop("sandbox_lost", "it was killed while an environment was being copied");
    return exitCode === 0 ? undefined : stderr.text().trim();
  }

  private async vitals(folders: string[] = []): Promise<{ started: number; kills: number; bytes: number }> {
    const printed = await this.pod.ask("worker", [...POD_SCRIPT, "vitals", ...folders]);
    const [started = 0, kills = 0, kilobytes = 0] = printed.split("\n").map((line) => Number(line) || 0);
    return { started, kills, bytes: kilobytes * 1024 };
  }

  /** Under cgroup v2 the memory limit kills a whole container. That is a verdict, and the work so far is still there. */
  private async confirmAlive(): Promise<void> {
    const { started, restarts } = this.life;
    if ((await this.vitals().catch(() => undefined))?.started === started) return;
    const worker = await this.pod.find(WAIT_MS.restart, (pod) => {
      const status = pod && statusOf(pod, "worker");
      return status?.state?.running && status.restartCount > restarts ? status : undefined;
    });
    if (worker?.lastState?.terminated?.reason !== "OOMKilled") throw new Stop("sandbox_lost", "its container ended");
    this.life = { started: (await this.vitals()).started, restarts: worker.restartCount, outOfMemory: true };
  }

  /** The kubelet says why it evicted a pod only after it has stopped it. */
  private async eviction(): Promise<Stop | undefined> {
    const lastWords = (pod?: V1Pod): V1Pod | undefined => (pod && !hasEnded(pod) ? undefined : (pod ?? {}));
    const pod = await this.pod.find(WAIT_MS.lastWords, lastWords, this.removing.signal).catch(() => undefined);
    const { reason, message = "" } = pod?.status ?? {};
    if (reason !== "Evicted") return undefined;
    return message.includes(`"${FILES_VOLUME}"`)
      ? overDisk(this.limits.disk_mb)
      : new Stop("sandbox_lost", `its pod was evicted (${plain(message)})`);
  }
}
