import { CHECK_IN_SECONDS } from "../../proto/bus/messages.js";
import type { Tx } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import { needsIn, type Needs } from "./lanes.js";

export const SILENCE_SECONDS = 3.5 * CHECK_IN_SECONDS;

/** One running `countersign runner`, as the scheduler sees it. */
export interface Process {
  instance: string;
  /** Its platform among them. */
  labels: string[];
  warm: string[];
  /** Null for an earlier release's, which hears no offers. */
  slots: number | null;
  rest: string | null;
  /** The lanes of the tasks that it holds. */
  held: string[];
}

export const UNDECLARED: Omit<Process, "instance"> = { labels: [], warm: [], slots: null, rest: null, held: [] };

/** Those that are there now, or just one whether it seems to be or not. An earlier release's is silent while it is busy. */
export function readProcesses(db: Tx, only?: { runnerId: string; instance: string }): Promise<Process[]> {
  const which = only
    ? Prisma.sql`runner_id = ${only.runnerId} AND instance = ${only.instance}`
    : Prisma.sql`NOT stopped AND (seen_at > now() - make_interval(secs => ${SILENCE_SECONDS}) OR slots IS NULL AND held IS NOT NULL)`;
  return db.$queryRaw`
    SELECT instance, array_remove(labels || platform, NULL) AS labels, warm, slots,
           CASE WHEN drained_at IS NULL THEN rest ELSE 'draining' END AS rest, coalesce(held, '{}') AS held
    FROM runner_process JOIN principal ON id = runner_id
    LEFT JOIN (SELECT runner_id, runner_instance AS instance, array_agg((SELECT lane FROM task WHERE id = task_id)) AS held
               FROM invocation WHERE state = 'leased' GROUP BY 1, 2) busy USING (runner_id, instance)
    WHERE ${which}`;
}

export function hasLabels({ labels }: Process, { runs_on }: Needs): boolean {
  return runs_on.every((label) => labels.includes(label));
}

/** No two suspects share a runner, so a task that kills runners gets no other set aside with it. */
export function fits(process: Process, needs: Needs): boolean {
  return hasLabels(process, needs) && !(needs.suspect && process.held.some((lane) => needsIn(lane).suspect));
}

/** Whether it would claim that now, if it were woken. */
export function canTake(process: Process, needs: Needs): boolean {
  return process.rest === null && process.held.length < (process.slots ?? 0) && fits(process, needs);
}
