import { distinct } from "../../proto/distinct.js";
import { CallOutcome, type ModelCall } from "../../proto/usage.js";
import type { Db, Tx } from "../prisma/database.js";

// Reads what calls.ts has recorded.

export interface Spend {
  microUsd: number | null;
  estimated: boolean;
}

/** Each with its descendants'. Leaves out calls in flight, whose reservations are far above what they will cost. */
export async function spendByTask(db: Tx, taskIds: string[]): Promise<Map<string, Spend>> {
  // One lookup for each: asked about many trees at once, the planner reads every task and call.
  const rows = await db.$queryRaw<{ task: string; total: bigint | null; estimated: boolean }[]>`
    SELECT top AS task, bool_or(estimated) AS estimated,
           CASE WHEN count(cost_micro_usd) = count(*) THEN sum(cost_micro_usd)::bigint END AS total
    FROM unnest(${distinct(taskIds)}::text[]) top, LATERAL (
      SELECT estimated, cost_micro_usd FROM model_call
      WHERE task_id = ANY(top || ARRAY(SELECT id FROM task WHERE above @> ARRAY[top])) AND outcome <> 'open' OFFSET 0) calls
    GROUP BY top`;
  return new Map(
    rows.map(({ task, total, estimated }) => [task, { microUsd: total === null ? null : Number(total), estimated }]),
  );
}

export async function listCalls(db: Db, taskId: string): Promise<ModelCall[]> {
  const rows = await db.modelCall.findMany({ where: { taskId }, orderBy: { id: "asc" } });
  return rows.map((row) => ({
    invocation: row.invocationId,
    provider: row.provider,
    requested_model: row.requestedModel,
    requested_effort: row.requestedEffort,
    answering_model: row.answeringModel,
    outcome: CallOutcome.parse(row.outcome),
    http_status: row.httpStatus,
    error: row.error,
    tokens:
      row.inputTokens === null
        ? null
        : {
            input: row.inputTokens,
            output: row.outputTokens ?? 0,
            cache_read: row.cacheReadTokens ?? 0,
            cache_write_5m: row.cacheWrite5mTokens ?? 0,
            cache_write_1h: row.cacheWrite1hTokens ?? 0,
          },
    cost_micro_usd: row.costMicroUsd === null ? null : Number(row.costMicroUsd),
    estimated: row.estimated,
    price_table: row.priceTable,
    started_at: row.startedAt.toISOString(),
  }));
}
