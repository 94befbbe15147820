import { patiently } from "./patiently.js";

/** Whether a process should be given work. */
export class Readiness {
  private readonly checks = new Map<string, () => Promise<boolean>>();
  private started = false;
  private stopping?: AbortSignal;

  /** `check` rejects, or hangs, while the dependency is out of reach. */
  dependOn(name: string, check: () => Promise<unknown>): void {
    const ask = patiently(() => check().then(() => true));
    this.checks.set(name, async () => (await ask()) ?? false);
  }

  /** The process has started, and is ready for as long as its dependencies answer and `stopping` has not aborted. */
  start(stopping: AbortSignal): void {
    this.started = true;
    this.stopping = stopping;
  }

  dependencies(): Promise<{ name: string; up: boolean }[]> {
    return Promise.all([...this.checks].map(async ([name, check]) => ({ name, up: await check() })));
  }

  async obstacles(): Promise<string[]> {
    if (!this.started) return ["starting"];
    if (this.stopping?.aborted) return ["stopping"];
    return (await this.dependencies()).filter(({ up }) => !up).map(({ name }) => `${name} does not answer`);
  }
}
