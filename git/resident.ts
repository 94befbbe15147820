import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { Socket } from "node:net";
import { ByteReader } from "../proto/streams.js";
import type { Git } from "./git.js";

/** A server stands still while it starts a process, for longer the more memory it has. */
const IDLE_MS = 300_000;
const MOST_IDLE = 16;
/** Git keeps what it has parsed, so a process that is never replaced would grow. */
const MOST_LOANS = 500;

const idle = new Map<Resident, NodeJS.Timeout>();

/** A git command that answers one line after another. Starting git costs more than most of its answers do. */
export class Resident implements Disposable {
  readonly output: ByteReader;
  private readonly child: ChildProcessWithoutNullStreams;
  private unanswered = 0;
  private loans = 0;

  private constructor(
    git: Git,
    args: string[],
    private readonly key: string | undefined,
  ) {
    this.child = git.spawn(args);
    // A git that died shows as its output ending early.
    this.child.on("error", () => undefined).stdin.on("error", () => undefined);
    this.child.stderr.resume();
    this.output = new ByteReader(this.child.stdout);
  }

  /** Callers that name the same `store` may get a process that another is done with. */
  static borrow(git: Git, args: string[], store?: string): Resident {
    const key = store && [store, ...args].join(" ");
    const found = [...idle.keys()].find((each) => each.key === key && each.isAlive());
    found?.wake();
    return found ?? new Resident(git, args, key);
  }

  static endIdle(storePrefix: string): void {
    for (const each of idle.keys()) if (each.key?.startsWith(storePrefix)) each.end();
  }

  /** Until `answered`, the process is of no use to anyone else. */
  ask(lines: string): void {
    this.unanswered++;
    this.child.stdin.write(`${lines}\n`);
  }

  answered(): void {
    this.unanswered--;
  }

  [Symbol.dispose](): void {
    if (this.key === undefined || this.unanswered > 0 || ++this.loans >= MOST_LOANS) {
      this.end();
      return;
    }
    if (idle.size >= MOST_IDLE) idle.keys().next().value?.end();
    idle.set(this, setTimeout(this.end.bind(this), IDLE_MS).unref());
    for (const handle of this.handles()) handle.unref();
  }

  private wake(): void {
    clearTimeout(idle.get(this));
    idle.delete(this);
    for (const handle of this.handles()) handle.ref();
  }

  private end(): void {
    clearTimeout(idle.get(this));
    idle.delete(this);
    this.child.stdin.end();
    this.child.stdout.destroy();
  }

  private isAlive(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  private handles(): { ref(): unknown; unref(): unknown }[] {
    const { stdin, stdout, stderr } = this.child;
    return [this.child, ...[stdin, stdout, stderr].filter((pipe) => pipe instanceof Socket)];
  }
}
