import * as z from "zod";
import { Pause } from "../../proto/routing.js";
import { clip, plain } from "../../proto/text.js";
import type { Tx } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import type { TaskTransaction } from "../tasks/transaction.js";

// A provider that limits one call, or that an admin holds, is paused for the whole fleet.

const LONGEST_PAUSE_SECONDS = 24 * 3600;
/** Where a provider names no reset time, a pause doubles from one second up to this. */
const LONGEST_GUESS_SECONDS = 60;

export interface Limit {
  /** Until the provider's reset time, if it named one. */
  seconds?: number;
  /** The account has no quota or credit left, which waiting does not mend. */
  spent: boolean;
}

/** Released clients need every pause to have an end, so this stands for none. */
export const NO_END = "9999-12-31T00:00:00.000Z";

/** `held_by` names the admin, for a pause that no rate limit caused. */
export type ActivePause = Pause & { held_by?: string };

/** The last to end of each provider's pauses, as one JSON value for `readPauses`. */
export function pausesSql(): Prisma.Sql {
  return Prisma.sql`(
    SELECT json_agg(last) FROM (
      SELECT DISTINCT ON (provider) provider, (extract(epoch FROM until) * 1000)::bigint AS until, reason, held_by
      FROM (SELECT provider, until, reason, NULL AS held_by FROM provider_pause UNION ALL
            SELECT provider, coalesce(until, ${NO_END}::timestamptz), reason, held_by FROM provider_hold) AS pauses
      WHERE until > ${new Date().toISOString()}::timestamptz ORDER BY provider, pauses.until DESC) AS last)`;
}

const Rows = z.array(Pause.extend({ until: z.number(), held_by: z.string().nullable() })).nullish();

export function readPauses(json: unknown): ActivePause[] {
  return (Rows.parse(json) ?? []).map(({ until, held_by, ...rest }) => ({
    ...rest,
    until: new Date(until).toISOString(),
    ...(held_by !== null && { held_by }),
  }));
}

export async function activePauses(tx: Tx, provider?: string): Promise<ActivePause[]> {
  const [row] = await tx.$queryRaw<{ pauses: unknown }[]>`SELECT ${pausesSql()} AS pauses`;
  return readPauses(row?.pauses).filter((each) => provider === undefined || each.provider === provider);
}

/** To stand inside a sentence. */
export function asReason(said: string): string {
  return clip(plain(said).replace(/\s+/g, " ").replace(/\.$/, ""), 300);
}

export async function pause(change: TaskTransaction, provider: string, limit: Limit, said: string): Promise<void> {
  const now = Date.now();
  const last = await change.tx.providerPause.findUnique({ where: { provider } });
  const since = (now - (last?.until.getTime() ?? 0)) / 1000;
  // Calls that were in flight together are one strike.
  const strikes = !last || since > LONGEST_GUESS_SECONDS ? 0 : Math.min(last.strikes + Number(since >= 0), 10);
  const guess = limit.spent ? LONGEST_GUESS_SECONDS : Math.min(2 ** strikes, LONGEST_GUESS_SECONDS);
  const seconds = Math.min(Math.max(limit.seconds ?? guess, 0.1), LONGEST_PAUSE_SECONDS);
  const until = new Date(now + seconds * 1000).toISOString();
  const reason = asReason(said);
  await change.tx.$executeRaw`
    INSERT INTO provider_pause (provider, until, reason, strikes) VALUES (${provider}, ${until}::timestamptz, ${reason}, ${strikes})
    ON CONFLICT (provider) DO UPDATE SET until = excluded.until, reason = excluded.reason, strikes = excluded.strikes
    WHERE provider_pause.until < excluded.until`;
  change.record("provider_paused", { provider, until });
}

export function describePause({ provider, until, reason, held_by }: ActivePause): string {
  const end = until === NO_END ? "an admin resumes it" : until.replace(/\.\d+Z$/, "Z");
  const why = reason && ` (${reason})`;
  return held_by === undefined
    ? `the provider "${provider}" is paused until ${end}, after a rate limit${why}`
    : `the provider "${provider}" is paused by ${held_by}${why} until ${end}`;
}

/** As a sentence. */
export function statePause(pause: ActivePause): string {
  return `${describePause(pause).replace(/^t/, "T")}.`;
}
