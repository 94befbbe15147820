// One process of a fleet, with a supervisor's means to stop it and start it again.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const START_MS = 120_000;
const KEPT_OUTPUT = 200_000;

export function childrenOf(pid: number) {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
}

export class Part {
  child;
  /** The end of all that it has printed, in any of its lives. */
  output = "";
  /** What it last printed, each time that it ended unasked. */
  crashes: string[] = [];
  /** Whether it has said that it is ready, and has not been stopped since. */
  up = false;
  paused = false;

  /** `send` is for a part that is more than the one process. */
  constructor(
    readonly name: string,
    private readonly launch,
    private readonly ready: RegExp,
    private readonly send = (child, signal) => void child.kill(signal),
  ) {}

  get running() {
    return this.child !== undefined && this.child.exitCode === null && this.child.signalCode === null;
  }

  /** As a supervisor does, it tries again if the process gives up because what it needs is not back yet. */
  async start() {
    for (const deadline = Date.now() + START_MS; !this.running; await sleep(this.up ? 0 : 300)) {
      if (Date.now() > deadline) throw new Error(`${this.name} does not start:\n${this.output.slice(-2000)}`);
      const child = (this.child = this.launch());
      await new Promise<void>((resolve, reject) => {
        let said = "";
        const read = (chunk) => {
          this.output = (this.output + chunk).slice(-KEPT_OUTPUT);
          if (said === undefined || !this.ready.test((said += chunk))) return;
          [said, this.up] = [undefined, true];
          resolve();
        };
        for (const stream of [child.stdout, child.stderr]) stream.on("data", read);
        child.on("error", reject).on("exit", (code, signal) => {
          if (this.up) this.crashes.push(`${signal ?? code}: ${this.output.slice(-2000)}`);
          this.up = false;
          resolve();
        });
      });
    }
  }

  signal(signal: string) {
    this.paused = signal === "SIGSTOP";
    if (this.running) this.send(this.child, signal);
  }

  async stop(signal = "SIGKILL") {
    this.up = false;
    if (!this.running) return;
    const ended = once(this.child, "exit");
    this.signal(signal);
    await ended;
  }
}
