import type { Job } from "../../proto/fleet.js";
import { Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import type { Principal } from "../auth/principal.js";
import { tasksOf } from "../auth/roles.js";
import type { Db } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";

const PAGE = 200;
const LONGEST_GOAL = 500;
const IN_ORDER = Prisma.sql`
  CASE nullif(lane, '')::json->>'priority' WHEN 'high' THEN 0 WHEN 'low' THEN 2 ELSE 1 END, task.created_at, task.id`;

interface Row {
  id: string;
  kind: string;
  runnerId: string | null;
  since: Date;
  repo: string;
  document: string;
}

export interface Found {
  job: Job;
  task: Task;
  runnerId: string | null;
}

/** The runners' invocations in one state that the caller may see, by priority and then age. */
export async function* findJobs(
  db: Db,
  caller: Principal,
  state: "queued" | "leased",
  repository: string | null = null,
): AsyncGenerator<Found> {
  const all = await db.$queryRaw<{ id: string }[]>`
    SELECT invocation.id FROM invocation JOIN task ON task.id = task_id
    WHERE invocation.state = ${state} AND invocation.kind <> 'call' AND ${tasksOf(caller)}
      AND task.repo = coalesce(${repository}, task.repo)
    ORDER BY ${IN_ORDER}`;
  for (let start = 0; start < all.length; start += PAGE) {
    const rows = await db.$queryRaw<Row[]>`
      SELECT invocation.id, invocation.kind, runner_id AS "runnerId", coalesce(claimed_at, queued_at) AS since, repo, document
      FROM invocation JOIN task ON task.id = task_id
      WHERE invocation.id = ANY(${all.slice(start, start + PAGE).map(({ id }) => id)}) AND invocation.state = ${state}
      ORDER BY ${IN_ORDER}`;
    for (const { id, kind, runnerId, since, repo, document } of rows) {
      const task = Task.parse(JSON.parse(document));
      const job = {
        invocation: id,
        task: task.id,
        kind,
        goal: clip(task.spec.goal, LONGEST_GOAL),
        repository: repo,
        user: task.created_by.name,
        route: (kind === "worker" ? task.route?.name : null) ?? null,
        priority: task.placement?.priority ?? "normal",
        since: since.toISOString(),
        reason: null,
      };
      yield { job, task, runnerId };
    }
  }
}
