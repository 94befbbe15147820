import { once } from "node:events";
import type { Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { SandboxLimits } from "../../proto/sandbox-limits.js";
import { untilAborted } from "../../proto/signals.js";
import { messageOf } from "../../proto/status.js";
import { environmentTarget, type Target } from "./container-spec.js";
import { DiskLimit } from "./disk-limit.js";
import { Execs } from "./docker-exec.js";
import { demultiplex } from "./frames.js";
import type { Lull } from "./lull.js";
import { answered, PATIENCE } from "./patience.js";
import { Pipe } from "./pipe.js";
import { Stop, type Exec, type PipeHandler, type PipePath, type Purpose, type Role, type Sandbox } from "./sandbox.js";
import { KILLED } from "./shell.js";

const DISK_POLL_MS = 2000;

interface Owner {
  docker: Docker;
  instance: string;
  lull: Lull;
}

export class DockerSandbox implements Sandbox {
  private readonly ending = new AbortController();
  readonly ended = this.ending.signal;
  private readonly disk: DiskLimit;
  private readonly execs: Execs;
  private pipe?: Pipe;
  private removal?: Promise<void>;

  constructor(
    private readonly owner: Owner,
    private readonly container: Docker.Container,
    public name: string,
    readonly image: string,
    limits: SandboxLimits,
    private readonly onRemoved: () => void,
  ) {
    this.disk = new DiskLimit(limits.disk_mb);
    this.execs = new Execs(container);
  }

  async start(role: Role, purpose?: Purpose): Promise<void> {
    const socket = await answered(this.attach());
    this.pipe = new Pipe(socket, demultiplex(socket), role, (cause) => {
      this.ending.abort(new Stop("sandbox_lost", cause));
    });
    await answered(this.container.start(), PATIENCE.start);
    if (purpose) this.execs.startAhead(purpose);
    void this.watchDisk();
  }

  get id(): string {
    return this.container.id;
  }

  async ready(): Promise<void> {
    if (this.pipe) await untilAborted(this.pipe.ready, this.ended);
  }

  async exec(command: Exec): Promise<number> {
    const { stdin, onOutput, signal } = command;
    const signals = [this.ended, this.disk.signal, ...(signal ? [signal] : [])];
    let socket: Duplex | undefined;
    const run = async (): Promise<number> => {
      const started = await this.execs.start(command);
      socket = started.socket;
      if (signals.some(({ aborted }) => aborted)) socket.destroy();
      // A program need not read its input. If the input itself breaks off, the program sees it end early.
      else if (stdin) {
        pipeline(stdin, socket, { end: false })
          .catch(() => undefined)
          .finally(() => socket?.end());
      }
      for await (const [stream, chunk] of demultiplex(socket)) await onOutput(stream, chunk);
      for (let wait = 1; ; wait = Math.min(wait * 2, 200)) {
        const { Running, ExitCode } = await started.exec.inspect();
        if (!Running && ExitCode !== null) return ExitCode;
        await sleep(wait, undefined, { signal });
      }
    };
    this.disk.execs += 1;
    try {
      const exitCode = await untilAborted(run(), ...signals);
      // A container that dies takes its processes along, and that is no verdict on them.
      if (exitCode === KILLED) await untilAborted(this.confirmAlive(), ...signals);
      return exitCode;
    } catch (error) {
      for (const each of signals) each.throwIfAborted();
      throw error instanceof Stop ? error : new Stop("sandbox_lost", messageOf(error));
    } finally {
      this.disk.execs -= 1;
      socket?.destroy();
    }
  }

  serve(path: PipePath, handler: PipeHandler | undefined): void {
    this.pipe?.handlers.set(path, handler);
  }

  /** `OOMKilled` stays false while the container lives, but the engine keeps recent events and replays them. */
  async ranOutOfMemory(exitCode: number): Promise<boolean> {
    const filters = { container: [this.container.id], event: ["oom"] };
    const events = (await answered(this.owner.docker.getEvents({ since: 1, filters })).catch(() => undefined)) as
      Readable | undefined;
    if (!events) return false;
    try {
      await once(events, "data", { signal: AbortSignal.timeout(exitCode === KILLED ? 2000 : 100) });
      return true;
    } catch {
      return false;
    } finally {
      events.on("error", () => undefined).destroy();
    }
  }

  /** Never rejects: only people read the name. */
  async rename(name: string): Promise<void> {
    if (name === this.name) return;
    this.name = name;
    await this.container.rename({ name }).catch(() => undefined);
  }

  async countProcesses(): Promise<number> {
    const { pids_stats } = await answered(this.container.stats({ stream: false, "one-shot": true }));
    return pids_stats?.current ?? 0;
  }

  /** Saves the container's files as an image, and returns its id. */
  async commit(as?: Target): Promise<string> {
    const [repo, tag] = as?.tag.split(":") ?? [];
    const options = as ? { _query: { container: this.id, repo, tag }, _body: { Labels: as.labels } } : {};
    return ((await answered(this.container.commit(options), PATIENCE.commit)) as { Id: string }).Id;
  }

  async save(key: string): Promise<void> {
    await this.commit(environmentTarget(this.owner.instance, key));
  }

  destroy({ done } = { done: false }): Promise<void> {
    return (this.removal ??= this.remove(done));
  }

  /** dockerode's `attach` also sends its options as a body, which an engine can pass on to the container as input. */
  private attach(): Promise<Duplex> {
    const options = { stream: true, stdin: true, stdout: true, stderr: true };
    const request = {
      path: `/containers/${this.container.id}/attach?`,
      method: "POST",
      options,
      file: Buffer.alloc(0),
    };
    return new Promise((resolve, reject) => {
      this.owner.docker.modem.dial(
        { ...request, isStream: true, hijack: true, statusCodes: { 200: true } },
        (error, socket) => {
          if (error) reject(error);
          else resolve(socket as Duplex);
        },
      );
    });
  }

  private async remove(done: boolean): Promise<void> {
    this.ending.abort(new Stop("sandbox_lost", "it was removed"));
    if (done) await this.owner.lull.wait();
    // Removal hangs while an attached stream is unread.
    this.pipe?.close();
    this.execs.close();
    // This races AutoRemove, and may lose. If both fail, the reaper finds the container by its label.
    const removed = this.container
      .remove({ force: true, v: true })
      .catch(() => this.container.wait({ condition: "removed" }));
    await answered(removed, PATIENCE.remove).catch(() => undefined);
    this.onRemoved();
  }

  private async confirmAlive(): Promise<void> {
    await sleep(200);
    if (!(await this.container.inspect()).State.Running) throw new Stop("sandbox_lost", "its container ended");
  }

  private async watchDisk(): Promise<void> {
    const written = async (): Promise<number> =>
      ((await this.container.inspect({ size: true } as Docker.ContainerInspectOptions)) as { SizeRw?: number })
        .SizeRw ?? 0;
    const stop = await this.disk.watch(written, DISK_POLL_MS, this.ended);
    if (!stop) return;
    this.ending.abort(stop);
    void this.destroy();
  }
}
