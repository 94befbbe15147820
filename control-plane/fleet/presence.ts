import type { RunnerAbout } from "../../proto/bus/messages.js";
import { sha256 } from "../../proto/hash.js";
import type { Principal } from "../auth/principal.js";
import type { Tx } from "../prisma/database.js";

// Which runners' processes are there. None of it is in the ledger.

/** As many layers as a runner keeps. */
const MOST_WARM = 12;

/** It writes at most every few seconds, unless there is news. It also forgets the name's long-gone processes. */
export async function markSeen(
  db: Tx,
  { id }: Principal,
  { instance, about }: { instance: string; about?: RunnerAbout },
): Promise<{ drained: boolean }> {
  const {
    host = null,
    release = null,
    slots = null,
    platform = null,
    labels = [],
    memory_mb,
    rest = null,
  } = about ?? {};
  const [row] = await db.$queryRaw<{ drained: boolean }[]>`
    WITH seen AS (
      INSERT INTO runner_process AS known (runner_id, instance, host, release, slots, platform, labels, memory_mb, rest, seen_at)
      VALUES (${id}, ${instance}, ${host}, ${release}, ${slots}, ${platform}, ${labels}::text[], ${memory_mb ?? null}, ${rest}, now())
      ON CONFLICT (runner_id, instance) DO UPDATE
      SET (host, release, slots, platform, labels, memory_mb, rest) = (
            SELECT host, release, slots, platform, labels, memory_mb, rest
            FROM (SELECT excluded.* WHERE ${about !== undefined}::boolean UNION ALL SELECT known.* WHERE ${about === undefined}::boolean) told),
          warm = CASE WHEN excluded.rest = 'low_disk' THEN '{}' ELSE known.warm END, stopped = false, seen_at = now()
      WHERE excluded.slots IS NOT NULL OR known.stopped OR known.seen_at < now() - interval '5 seconds'
    ), forgotten AS (
      DELETE FROM runner_process WHERE (runner_id, instance) IN (
        SELECT runner_id, instance FROM runner_process
        WHERE runner_id = ${id} AND instance <> ${instance} AND seen_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)
    )
    SELECT drained_at IS NOT NULL AS drained FROM principal WHERE id = ${id}`;
  return { drained: row?.drained ?? false };
}

/** A runner caches what it runs. This does not follow its evictions, and a wrong guess costs only the gain. */
export async function markWarm(db: Tx, runnerId: string, instance: string, warmth: string): Promise<void> {
  await db.$executeRaw`
    UPDATE runner_process SET warm = (${warmth}::text || warm)[1:${MOST_WARM}::int]
    WHERE runner_id = ${runnerId} AND instance = ${instance}`;
}

/** With no `instance`, all of the name's. */
export async function markStopped(db: Tx, runnerId: string, instance?: string): Promise<void> {
  await db.runnerProcess.updateMany({ where: { runnerId, instance }, data: { stopped: true } });
}

/** For a token that does not authenticate a runner. */
export async function explainRefusal(db: Tx, token: string): Promise<string> {
  const make = "countersign admin token create --kind runner";
  const where = { sha256: sha256(token), principal: { kind: "runner" } };
  const row = await db.token.findFirst({ where, include: { principal: true } });
  if (!row) return `COUNTERSIGN_TOKEN is not a runner's token. Make one with: ${make} NAME`;
  const { name } = row.principal;
  const fate = row.revokedAt ? "was revoked" : "has expired";
  return `The token of the runner ${name} ${fate}. Any work that it held goes back to the queue.\nNext: start it with a new one, from: ${make} ${name}`;
}
