import { ifUnlocked } from "../lock.js";
import { repeat } from "../loop.js";
import type { Services } from "../services.js";
import { clean, UPKEEP_LOCK } from "./clean.js";

const FIRST_MS = 5000;
const AGAIN_MS = 60_000;
const EVERY_MS = 3600_000;

/** Cleans up by the configuration. Each replica takes its turn, since each has caches of its own. */
export function keepUp(services: Services): Promise<void> {
  const failure = "a clean-up failed, and will be repeated";
  return repeat(services, { firstMs: FIRST_MS, everyMs: EVERY_MS, failure }, async () => {
    const done = await ifUnlocked(services, UPKEEP_LOCK, () => clean(services, { now: new Date() }, null));
    return done ? EVERY_MS : AGAIN_MS;
  });
}
