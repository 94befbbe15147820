import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { sha256 } from "../../proto/hash.js";
import type { Services } from "../services.js";

const POLL_MS = 200;
const BOOT = randomUUID();

/**
 * Runs one push of a task at a time, across replicas. The lock is a row that expires, because the embedded database
 * cannot spare its one connection for as long as a forge may take.
 */
export async function withPushLock<T>(services: Services, taskId: string, work: () => Promise<T>): Promise<T> {
  const { db, home, config, stopping } = services;
  const seconds = config.fleet.lease_seconds;
  const replica = `${sha256(`${hostname()}\0${home}`)} `;
  const holder = `${replica}${BOOT} ${randomUUID()}`;
  // One process holds a home, so a lock from an earlier boot of this replica need not be waited out.
  const take = (): Promise<number> => db.$executeRaw`
    INSERT INTO push_lock (task_id, holder, expires_at)
    VALUES (${taskId}, ${holder}, now() + make_interval(secs => ${seconds}))
    ON CONFLICT (task_id) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
    WHERE push_lock.expires_at < now()
      OR (starts_with(push_lock.holder, ${replica}) AND NOT starts_with(push_lock.holder, ${replica + BOOT}))`;
  while ((await take()) === 0) await sleep(POLL_MS, undefined, { signal: stopping });

  const renewal = setInterval(
    () => {
      db.$executeRaw`
        UPDATE push_lock SET expires_at = now() + make_interval(secs => ${seconds})
        WHERE task_id = ${taskId} AND holder = ${holder}`.catch(() => undefined);
    },
    (seconds * 1000) / 3,
  );
  try {
    return await work();
  } finally {
    clearInterval(renewal);
    // If this fails, the lock expires.
    await db.pushLock.deleteMany({ where: { taskId, holder } }).catch(() => undefined);
  }
}
