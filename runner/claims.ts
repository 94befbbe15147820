import { onAbort, untilAborted } from "../proto/signals.js";
import { Bell } from "./bell.js";
import type { CheckIns } from "./check-ins.js";
import type { ControlPlane, Holder } from "./control-plane.js";
import { Lease } from "./lease.js";
import { NextLease } from "./next-lease.js";

const RESTING_MS = 2000;
/** A claim that is under way when a drain begins gets this long to be answered. */
const LAST_CLAIM_MS = 3000;

export interface Claimer {
  plane: ControlPlane;
  holder: Holder;
  checkIns: CheckIns;
  /** Must not reject. */
  run: (lease: Lease) => Promise<void>;
  /** Is kept up to date with the runs that have not ended. */
  running: Set<Promise<void>>;
  draining: AbortSignal;
  stopping: AbortSignal;
}

/** Fills every free slot, and sleeps when there is no work. Returns when a drain begins. */
export async function claimUntilDraining(claimer: Claimer): Promise<void> {
  const { plane, holder, checkIns, run, running, draining, stopping } = claimer;
  const bell = new Bell();
  const over = new AbortController();
  const end = over.abort.bind(over);
  onAbort([stopping], end);
  onAbort([draining], () => setTimeout(end, LAST_CLAIM_MS).unref());
  onAbort([draining, over.signal], bell.ring);
  const unsubscribe = plane.bus.onSignal("wanted", holder.instance, bell.ring);

  const next = new NextLease(plane, holder, bell.ring);

  let listening: AbortController | undefined;
  const listen = (): void => {
    if (listening) return;
    const own = (listening = new AbortController());
    plane.bus.nextAnnouncement(own.signal).then(
      () => {
        if (listening === own) listening = undefined;
        bell.ring();
      },
      (error: unknown) => {
        if (!own.signal.aborted) end(error);
      },
    );
  };
  // An announcement reaches one runner, so only one that can act on it should listen.
  const stopListening = (): void => {
    listening?.abort();
    listening = undefined;
  };

  try {
    while (!draining.aborted) {
      const free = running.size < checkIns.slots;
      if (!(await untilAborted(Promise.resolve(free && checkIns.isFit(over.signal)), over.signal))) {
        stopListening();
        await bell.wait(RESTING_MS);
        continue;
      }
      const { id, reply } = await next.claim(over.signal);
      if (reply.type === "claimed") {
        const work = run(new Lease(plane, id, reply, stopping)).finally(() => {
          running.delete(work);
          bell.ring();
        });
        running.add(work);
      } else {
        listen();
        await bell.wait(reply.type === "ok" ? reply.again_ms : undefined);
      }
    }
  } catch (error) {
    if (stopping.aborted || !draining.aborted) throw error;
  } finally {
    stopListening();
    unsubscribe();
    next.close();
  }
}
