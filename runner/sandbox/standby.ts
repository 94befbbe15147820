import { onAbort } from "../../proto/signals.js";
import type { SandboxRequest } from "../backend.js";
import { QUIET_MS } from "./lull.js";
import type { Purpose, Sandbox } from "./sandbox.js";

interface Waiting<T> {
  request: SandboxRequest;
  sandbox: Promise<T | undefined>;
}

/** While a runner is idle, keeps empty sandboxes like those of its last task, for the next. Each is used once. */
export class Standby<T extends Sandbox> {
  private waiting: Waiting<T>[] = [];
  private wanted = new Map<Purpose, SandboxRequest>();
  private inUse = 0;
  private timer?: NodeJS.Timeout;

  /** `start` is given no task for one that is to stand by. */
  constructor(
    private readonly start: (request: SandboxRequest) => Promise<T>,
    private readonly seconds: number,
  ) {}

  /** One that stands by, or else a new one. */
  async take(request: SandboxRequest): Promise<T> {
    clearTimeout(this.timer);
    if (request.purpose === "worker") this.wanted.clear();
    if (request.purpose) this.wanted.set(request.purpose, { ...request, task: undefined });
    const found = this.waiting.find((each) => isAlike(each.request, request));
    this.waiting = this.waiting.filter((each) => each !== found);
    // They would keep their image from being evicted.
    void this.dismiss((each) => each.image !== request.image);

    this.inUse += 1;
    try {
      let sandbox = await found?.sandbox;
      if (!sandbox || sandbox.ended.aborted) {
        void sandbox?.destroy();
        sandbox = await this.start(request);
      }
      onAbort([sandbox.ended], this.release.bind(this));
      return sandbox;
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** None stands by again until another has been taken. */
  clear(): Promise<void> {
    clearTimeout(this.timer);
    this.wanted.clear();
    return this.dismiss(() => true);
  }

  private release(): void {
    this.inUse -= 1;
    if (this.inUse === 0 && this.seconds > 0) this.timer = setTimeout(this.fill.bind(this), QUIET_MS).unref();
  }

  private fill(): void {
    const wanted = [...this.wanted.values()];
    void this.dismiss((request) => !wanted.some((each) => isAlike(each, request)));
    for (const request of wanted) {
      if (this.waiting.some((each) => isAlike(each.request, request))) continue;
      // A task that needs one will meet the same failure, and report it.
      this.waiting.push({ request, sandbox: this.start(request).catch(() => undefined) });
    }
    this.timer = setTimeout(() => void this.clear(), this.seconds * 1000).unref();
  }

  private async dismiss(which: (request: SandboxRequest) => boolean): Promise<void> {
    const dismissed = this.waiting.filter(({ request }) => which(request));
    this.waiting = this.waiting.filter((each) => !dismissed.includes(each));
    await Promise.all(dismissed.map(async ({ sandbox }) => (await sandbox)?.destroy()));
  }
}

function isAlike(a: SandboxRequest, b: SandboxRequest): boolean {
  const keyOf = ({ image, limits, role, purpose, agent }: SandboxRequest): string =>
    JSON.stringify([image, limits, role, purpose, agent]);
  return keyOf(a) === keyOf(b);
}
