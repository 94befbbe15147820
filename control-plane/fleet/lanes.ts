import * as z from "zod";
import { sha256 } from "../../proto/hash.js";
import { parseJson } from "../../proto/json.js";
import { ANYWHERE, Placement } from "../../proto/scheduling.js";
import type { Task } from "../../proto/task.js";
import type { Tx } from "../prisma/database.js";

// The queue, as one lane for each user, priority and need. A claim reads only the head of each, however long they are.

/** Each user's use is what they hold, and their part of the latest claims: this many, or two for each lane. */
const RECENT = 20;
/** For a task of high priority, its user's use counts this much less. */
const HIGH_WEIGHT = 4;
/** One lost runner says little, since it takes all of its tasks with it. */
const SUSPECT_AFTER = 2;

const Needs = Placement.extend({
  user: z.string(),
  /** Runners have gone down under it. */
  suspect: z.boolean(),
});
export type Needs = z.infer<typeof Needs>;

export interface Head {
  lane: string;
  needs: Needs;
  warmth: string;
  createdAt: Date;
  /** When it was queued, or last changed. */
  since: Date;
  use: number;
}

export function needsOf({ created_by, placement = ANYWHERE, runners_lost = 0 }: Task): Needs {
  return { user: created_by.name, ...placement, suspect: runners_lost >= SUSPECT_AFTER };
}

export function laneOf(task: Task): string {
  return JSON.stringify(needsOf(task));
}

/** What an earlier release queued is all in one lane. */
export function needsIn(lane: string): Needs {
  return Needs.safeParse(parseJson(lane)).data ?? { user: "", ...ANYWHERE, suspect: false };
}

/** Tasks with the same one share an environment, and a layer of their snapshots. */
export function warmthOf({ snapshot, environment }: Task): string {
  return sha256(JSON.stringify([snapshot.repository, environment?.image, environment?.inputs])).slice(0, 16);
}

/** The oldest task that can start in each lane, in the order in which they are due. */
export async function readHeads(db: Tx, now: string): Promise<Head[]> {
  const rows = await db.$queryRaw<Omit<Head, "needs">[]>`
    WITH RECURSIVE lanes AS (
      (SELECT lane FROM task WHERE state = 'queued' ORDER BY lane LIMIT 1)
      UNION ALL
      SELECT (SELECT lane FROM task WHERE state = 'queued' AND lane > lanes.lane ORDER BY lane LIMIT 1)
      FROM lanes WHERE lane IS NOT NULL
    ), used AS MATERIALIZED (
      SELECT (SELECT user_name FROM task WHERE id = task_id), count(*)::int AS use
      FROM (SELECT task_id FROM invocation WHERE state = 'leased' AND runner_id IS NOT NULL
            UNION ALL
            (SELECT task_id FROM invocation WHERE claimed_at IS NOT NULL ORDER BY claimed_at DESC
             LIMIT greatest(${RECENT}::int, (SELECT 2 * count(lane) FROM lanes)))) claims
      GROUP BY 1
    )
    SELECT lane, warmth, created_at AS "createdAt", updated_at AS since, coalesce(use, 0) AS use
    FROM lanes CROSS JOIN LATERAL (
      SELECT warmth, created_at, updated_at, user_name FROM task
      WHERE state = 'queued' AND lane = lanes.lane AND (not_before IS NULL OR not_before <= ${now}::timestamptz)
      ORDER BY lane, created_at LIMIT 1) head
    LEFT JOIN used USING (user_name)`;
  return inTurn(rows.map((row) => ({ ...row, needs: needsIn(row.lane) })));
}

export function inTurn<T extends Pick<Head, "needs" | "use" | "createdAt">>(heads: T[]): T[] {
  const isLow = ({ needs }: T): number => Number(needs.priority === "low");
  // Whoever has had no turn lately is next, however many others ask for priority.
  const isServed = ({ use }: T): number => Number(use > 0);
  const share = ({ needs, use }: T): number => (use + 1) / (needs.priority === "high" ? HIGH_WEIGHT : 1);
  return heads.toSorted(
    (a, b) =>
      isLow(a) - isLow(b) ||
      isServed(a) - isServed(b) ||
      share(a) - share(b) ||
      a.createdAt.getTime() - b.createdAt.getTime(),
  );
}
