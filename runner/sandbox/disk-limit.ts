import { setTimeout as sleep } from "node:timers/promises";
import { Stop } from "./sandbox.js";

/** Most storage cannot cap a disk, so it is measured. At the limit there is still room to capture the work. */
export class DiskLimit {
  /** Nothing is measured or stopped while no command is running. */
  execs = 0;
  private reached = new AbortController();

  constructor(private readonly limitMb: number) {}

  /** Interrupts the commands that are running, and is then replaced. */
  get signal(): AbortSignal {
    return this.reached.signal;
  }

  /** Resolves with the reason to end the sandbox if it goes on to write as much again, or with none once it has ended. */
  async watch(bytesWritten: () => Promise<number>, everyMs: number, ended: AbortSignal): Promise<Stop | undefined> {
    const stop = overDisk(this.limitMb);
    let sizeWhenStopped: number | undefined;
    while (await sleep(everyMs, true, { signal: ended }).catch(() => false)) {
      if (this.execs === 0) continue;
      const size = await bytesWritten().catch(() => 0);
      if (size < this.limitMb * 2 ** 20 + (sizeWhenStopped ?? 0) || this.execs === 0) continue;
      if (sizeWhenStopped !== undefined) return stop;
      sizeWhenStopped = size;
      this.reached.abort(stop);
      this.reached = new AbortController();
    }
    return undefined;
  }
}

export function overDisk(limitMb: number): Stop {
  return new Stop("limit_exceeded", `The sandbox wrote more than ${String(limitMb)} MB to disk (sandbox.disk_mb).`);
}
