import { untilAborted } from "../../proto/signals.js";
import { ifUnlocked } from "../lock.js";
import type { Services } from "../services.js";

const FAREWELL_MS = 3000;

/** Slow work in the background, so that one forge or receiver that hangs holds up no other. */
export class Chores {
  private readonly running = new Map<string, Promise<unknown>>();

  constructor(private readonly services: Services) {}

  /** Does nothing if this or another replica is at work under that lock. */
  start(lock: string, work: () => Promise<unknown>): void {
    const { services, running } = this;
    if (running.has(lock) || services.stopping.aborted) return;
    const done = ifUnlocked(services, lock, work).catch((error: unknown) => {
      if (!services.stopping.aborted) {
        services.log.warn({ err: error, lock }, "a trigger's work failed, and will be repeated");
      }
    });
    running.set(
      lock,
      done.finally(() => running.delete(lock)),
    );
  }

  /** A fetch can take an hour, and whatever is cut short is taken up again at the next start. */
  async finish(): Promise<void> {
    await untilAborted(Promise.all(this.running.values()), AbortSignal.timeout(FAREWELL_MS)).catch(() => undefined);
  }
}
