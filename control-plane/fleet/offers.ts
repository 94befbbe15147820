import type { Services } from "../services.js";
import { readHeads, type Head } from "./lanes.js";
import { canTake, readProcesses, type Process } from "./processes.js";

// Hints that bring work and runners together. An announcement reaches any one runner, and an offer a chosen one.

const MOST_ANNOUNCEMENTS = 200;
/** More than one, since a runner that has died looks alive for a while. */
const MOST_OFFERS = 8;

/** Wakes some runners that could take these, those that hold their caches first. */
export function offer({ bus }: Services, heads: Head[], processes: Process[]): void {
  const chosen = heads.flatMap(({ needs, warmth }) => {
    const isCold = ({ warm }: Process): number => Number(!warm.includes(warmth));
    const able = processes.filter((process) => canTake(process, needs));
    return able.sort((a, b) => isCold(a) - isCold(b)).slice(0, MOST_OFFERS);
  });
  for (const { instance } of new Set(chosen)) bus.signal("wanted", instance);
}

/** For all that can start. Announcing what needs a label would have the others claim in vain. */
export async function announceQueued(services: Services): Promise<void> {
  const { db, bus } = services;
  const now = new Date().toISOString();
  const heads = await readHeads(db, now);
  if (heads.length === 0) return;
  const choosy = heads.filter(({ needs }) => needs.suspect || needs.runs_on.length > 0);
  if (choosy.length > 0) offer(services, choosy, await readProcesses(db));
  // A suspect is announced too, since the previous release's runners hear no offers.
  const lanes = heads.filter(({ needs }) => needs.runs_on.length === 0).map(({ lane }) => lane);
  const queued = await db.$queryRaw<{ id: string }[]>`
    SELECT invocation.id FROM invocation JOIN task ON task.id = task_id
    WHERE invocation.state = 'queued' AND lane = ANY(${lanes}::text[])
      AND (not_before IS NULL OR not_before <= ${now}::timestamptz)
    ORDER BY queued_at LIMIT ${MOST_ANNOUNCEMENTS}`;
  await Promise.all(queued.map(({ id }) => bus.announce(id))).catch(async (error: unknown) => {
    // JetStream can stop or hang when its disk fills, until NATS is restarted. An offer does not need it.
    offer(services, heads, await readProcesses(db));
    throw error;
  });
}
