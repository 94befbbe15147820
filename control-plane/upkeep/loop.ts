import { setTimeout as sleep } from "node:timers/promises";
import { ifUnlocked } from "../lock.js";
import type { Services } from "../services.js";
import { clean, UPKEEP_LOCK } from "./clean.js";

const FIRST_MS = 5000;
const AGAIN_MS = 60_000;
const EVERY_MS = 3600_000;

/** Cleans up by the configuration. Each replica takes its turn, since each has caches of its own. */
export async function keepUp(services: Services): Promise<void> {
  const { stopping, log } = services;
  for (let pause = FIRST_MS; await sleep(pause, true, { signal: stopping }).catch(() => false);) {
    try {
      const done = await ifUnlocked(services, UPKEEP_LOCK, () => clean(services, { now: new Date() }, null));
      pause = done ? EVERY_MS : AGAIN_MS;
    } catch (error) {
      pause = EVERY_MS;
      if (!stopping.aborted) log.warn({ err: error }, "a clean-up failed, and will be repeated");
    }
  }
}
