import { setTimeout as sleep } from "node:timers/promises";
import { vouchForCalls } from "../gateway/concurrency.js";
import type { Services } from "../services.js";
import { releaseHeld } from "./holds.js";
import { takeBack } from "./leases.js";
import { announceQueued } from "./offers.js";

const SWEEP_MS = 2000;
const BATCH = 200;

/** Announces queued work again and takes back expired leases. Any number of replicas may run it. */
export async function sweepUntilStopped(services: Services): Promise<void> {
  const { db, config, stopping, log } = services;
  // Runners cannot renew while we are down or cut off from the database, so they get a whole lease to catch up.
  let graceUntil = Date.now() + config.fleet.lease_seconds * 1000;
  while (!stopping.aborted) {
    const leaseMs = config.fleet.lease_seconds * 1000;
    try {
      await vouchForCalls(services);
      if (Date.now() >= graceUntil) {
        const expired = await db.$queryRaw<{ id: string; taskId: string }[]>`
          SELECT id, task_id AS "taskId" FROM invocation WHERE state = 'leased' AND lease_expires_at < now() LIMIT ${BATCH}`;
        await takeBack(services, expired, { type: "lost", reason: "its runner stopped answering", with_runner: true });
      }
      await releaseHeld(services);
      await announceQueued(services);
      services.reviewDesk.wake();
    } catch (error) {
      graceUntil = Date.now() + leaseMs;
      log.warn({ err: error }, "a sweep failed");
    }
    const due = Date.now() + SWEEP_MS;
    await sleep(SWEEP_MS, undefined, { signal: stopping }).catch(() => undefined);
    // The same goes for a laptop that slept.
    if (Date.now() > due + leaseMs / 2) graceUntil = Date.now() + leaseMs;
  }
}
