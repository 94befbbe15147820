import { readProcesses, type Process } from "../fleet/processes.js";
import { activePauses } from "../gateway/pauses.js";
import type { Services } from "../services.js";

interface Counts {
  claimable: number;
  delayed: number;
  oldestSeconds: number;
  leases: number;
  overdue: number;
  desk: number;
  webhooks: number;
  spentTodayUsd: number;
}

/** How the whole fleet stands. */
export interface Standing extends Counts {
  tasks: Map<string, number>;
  callsInFlight: Map<string, number>;
  processes: Process[];
  paused: string[];
}

/** It reads only what is open now, so its cost does not grow with history. One query at a time spares the pool. */
export async function readStanding({ db, config }: Services): Promise<Standing> {
  const [counts] = await db.$queryRaw<Counts[]>`
    SELECT *, (SELECT count(*)::int FROM open_review) AS desk,
           (SELECT count(*)::int FROM webhook_delivery
            WHERE next_at IS NOT NULL AND webhook = ANY(${Object.keys(config.webhooks)}::text[])) AS webhooks,
           (SELECT coalesce(sum(micro_usd), 0)::float8 / 1e6 FROM daily_spend WHERE day = current_date) AS "spentTodayUsd"
    FROM (SELECT count(*) FILTER (WHERE due)::int AS claimable, count(*) FILTER (WHERE NOT due)::int AS delayed,
                 greatest(extract(epoch FROM now() - min(queued_at) FILTER (WHERE due)), 0)::float8 AS "oldestSeconds"
          FROM (SELECT queued_at, coalesce((SELECT not_before <= now() FROM task WHERE id = task_id), true) AS due
                FROM invocation WHERE state = 'queued' OFFSET 0) queued) queue,
         (SELECT count(*)::int AS leases, count(*) FILTER (WHERE lease_expires_at < now())::int AS overdue
          FROM invocation WHERE state = 'leased' AND runner_id IS NOT NULL) leased`;
  if (!counts) throw new Error("the fleet could not be counted");
  const tasks = await db.$queryRaw<Group[]>`
    SELECT state AS name, count(*)::int FROM task WHERE state IN ('queued', 'running', 'waiting') GROUP BY 1`;
  const calls = await db.$queryRaw<Group[]>`
    SELECT provider AS name, count(*)::int FROM model_call WHERE held_until > now() GROUP BY 1`;
  return {
    ...counts,
    tasks: byName(tasks),
    callsInFlight: byName(calls),
    processes: await readProcesses(db),
    paused: (await activePauses(db)).map(({ provider }) => provider),
  };
}

interface Group {
  name: string;
  count: number;
}

function byName(groups: Group[]): Map<string, number> {
  return new Map(groups.map(({ name, count }) => [name, count]));
}
