import { within } from "../../proto/signals.js";
import { vouchForCalls } from "../gateway/concurrency.js";
import { repeat } from "../loop.js";
import type { Services } from "../services.js";
import { releaseHeld } from "./holds.js";
import { takeBack } from "./leases.js";
import { announceQueued } from "./offers.js";

const SWEEP = { everyMs: 2000, failure: "a sweep failed" };
const BATCH = 200;

/** Announces queued work again and takes back expired leases. Any number of replicas may run it. */
export async function sweepUntilStopped(services: Services): Promise<void> {
  const leases = new LeaseWatch(services);
  await Promise.all([
    repeat(services, SWEEP, leases.sweep.bind(leases)),
    repeat(services, SWEEP, async () => {
      await vouchForCalls(services);
      await releaseHeld(services);
      services.reviewDesk.wake();
    }),
    // Apart, since it waits for JetStream.
    repeat(services, SWEEP, () => announceQueued(services)),
  ]);
}

/** Runners cannot renew while we are down, frozen, or cut off from the database or the bus. They get a whole lease to catch up. */
class LeaseWatch {
  private inTouchSince?: number;
  private lastInTouch = 0;

  constructor(private readonly services: Services) {}

  async sweep(): Promise<void> {
    const { services } = this;
    const leaseMs = services.config.fleet.lease_seconds * 1000;
    const longestGap = SWEEP.everyMs + leaseMs / 4;
    try {
      const [expired] = await Promise.all([
        services.db.$queryRaw<{ id: string; taskId: string }[]>`
          SELECT id, task_id AS "taskId" FROM invocation WHERE state = 'leased' AND lease_expires_at < now() LIMIT ${BATCH}`,
        within(services.bus.ping(), longestGap, () => new Error("the bus does not answer")),
      ]);
      // A query that hung through an outage gives no error, so only the clock shows it.
      const now = Date.now();
      if (this.inTouchSince === undefined || now - this.lastInTouch > longestGap) this.inTouchSince = now;
      if (now - this.inTouchSince >= leaseMs) {
        await takeBack(services, expired, { type: "lost", reason: "its runner stopped answering", with_runner: true });
      }
      this.lastInTouch = now;
    } catch (error) {
      this.inTouchSince = undefined;
      throw error;
    }
  }
}
