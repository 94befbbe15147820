import { HttpFailure } from "../errors.js";
import type { Services } from "../services.js";

const RETRY_SECONDS = { least: 5, most: 300 };

interface Load {
  queued: number;
  own: number;
  /** In the last minute. */
  claims: number;
}

/** Only a caller's new task is refused. Work that has been accepted always finds a place. */
export async function refuseIfFull({ db, config }: Services, user: string): Promise<void> {
  const { max_queued, max_queued_per_user } = config.fleet;
  const [{ queued, own, claims } = { queued: 0, own: 0, claims: 0 }] = await db.$queryRaw<Load[]>`
    SELECT count(*)::int AS queued, (count(*) FILTER (WHERE user_name = ${user}))::int AS own,
           (SELECT count(*)::int FROM invocation WHERE claimed_at > now() - interval '1 minute') AS claims
    FROM task WHERE state = 'queued'`;
  const excess = Math.max(queued - max_queued, own - max_queued_per_user) + 1;
  if (excess <= 0) return;
  const seconds = Math.min(RETRY_SECONDS.most, Math.max(RETRY_SECONDS.least, Math.ceil((60 * excess) / (claims || 1))));
  const cause =
    queued >= max_queued
      ? `The queue is full, with ${String(queued)} waiting (fleet.max_queued).`
      : `Your part of the queue is full, with ${String(own)} waiting (fleet.max_queued_per_user).`;
  const message = `${cause} No task was started.\nNext: try again in ${String(seconds)} seconds`;
  throw new HttpFailure(429, message, "sandbox_unavailable", { retry_after_seconds: seconds });
}
