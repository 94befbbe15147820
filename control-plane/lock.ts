import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { sha256 } from "../proto/hash.js";
import type { Services } from "./services.js";

// Runs one piece of slow work at a time, across replicas. The lock is a row that expires, because the embedded database
// cannot spare its one connection for as long as a forge may take. A holder that stalls can lose it, so the work must
// be safe to repeat.

const POLL_MS = 200;
const BOOT = randomUUID();

/** The folder itself, since replicas in containers can share a host name and a path. */
function identityOf(home: string): string {
  const { dev, ino, birthtimeMs } = statSync(home);
  return sha256(JSON.stringify([hostname(), dev, ino, birthtimeMs]));
}

/** Waits for its turn. */
export async function withLock<T>(services: Services, name: string, work: () => Promise<T>): Promise<T> {
  for (;;) {
    const done = await ifUnlocked(services, name, work);
    if (done) return done.result;
    await sleep(POLL_MS, undefined, { signal: services.stopping });
  }
}

/** Returns undefined if another holds the lock. */
export async function ifUnlocked<T>(
  { db, home, config }: Services,
  name: string,
  work: () => Promise<T>,
): Promise<{ result: T } | undefined> {
  const seconds = config.fleet.lease_seconds;
  const replica = `${identityOf(home)} `;
  const holder = `${replica}${BOOT} ${randomUUID()}`;
  // One process holds a home, so a lock from an earlier boot of this replica need not be waited out.
  const taken = await db.$executeRaw`
    INSERT INTO push_lock (task_id, holder, expires_at)
    VALUES (${name}, ${holder}, now() + make_interval(secs => ${seconds}))
    ON CONFLICT (task_id) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
    WHERE push_lock.expires_at < now()
      OR (starts_with(push_lock.holder, ${replica}) AND NOT starts_with(push_lock.holder, ${replica + BOOT}))`;
  if (taken === 0) return undefined;

  const renewal = setInterval(
    () => {
      db.$executeRaw`
        UPDATE push_lock SET expires_at = now() + make_interval(secs => ${seconds})
        WHERE task_id = ${name} AND holder = ${holder}`.catch(() => undefined);
    },
    (seconds * 1000) / 3,
  );
  try {
    return { result: await work() };
  } finally {
    clearInterval(renewal);
    // If this fails, the lock expires.
    await db.pushLock.deleteMany({ where: { taskId: name, holder } }).catch(() => undefined);
  }
}
