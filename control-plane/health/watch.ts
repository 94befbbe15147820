import { repeat } from "../loop.js";
import type { Services } from "../services.js";
import { cancelLateCanaries } from "./canary.js";
import { finishDailyTurn, providersInUse, renewListing, takeDailyTurn, type Store } from "./listings.js";
import { pinsOf, readSeen } from "./pins.js";

const LOOK_MS = 60_000;

/** Any number of replicas may run it. */
export function keepWatch(services: Services): Promise<void> {
  return repeat(services, { everyMs: LOOK_MS, failure: "a health check failed" }, async () => {
    await cancelLateCanaries(services);
    await checkDrift(services);
  });
}

/** Asks each provider whose day has come, and logs the drift of its pins. */
export async function checkDrift(store: Store & Pick<Services, "log">): Promise<void> {
  const { config, stopping, log } = store;
  const stopped = (): boolean => stopping.aborted;
  for (const provider of config.check_drift ? providersInUse(config) : []) {
    if (stopped() || !(await takeDailyTurn(store, provider))) continue;
    const { state, message, fix } = await renewListing(store, provider);
    if (state === "failed") {
      if (!stopped()) log.warn({ provider, fix }, message);
      continue;
    }
    for (const { route, drift } of pinsOf(store, await readSeen(store)).filter((pin) => pin.provider === provider)) {
      for (const each of drift) log.warn({ route, drift: each.kind, fix: each.fix }, each.message);
    }
    await finishDailyTurn(store, provider);
  }
}
