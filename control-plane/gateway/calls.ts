import { clip, plain } from "../../proto/text.js";
import { CallOutcome, NO_TOKENS, type ModelCall, type Tokens } from "../../proto/usage.js";
import type { Db } from "../prisma/database.js";
import type { Services } from "../services.js";
import { changeTask, type TaskTransaction } from "../tasks/transaction.js";
import { PRICE_TABLE, priceOf } from "./prices.js";
import type { Provider } from "./providers.js";

export interface Call {
  id: bigint;
  taskId: string;
  invocation: string;
  provider: Provider;
  model: string;
  reservation: number | null;
}

export interface Settlement {
  outcome: CallOutcome;
  httpStatus?: number;
  answeringModel?: string | null;
  /** Null when the provider may have done work that it did not count for us. */
  tokens: Tokens | null;
  error?: string | null;
}

/** A call is charged its reservation from this moment, so no crash or race can take spend past the budget. */
export async function reserve(
  { tx, task }: TaskTransaction,
  target: Pick<Call, "invocation" | "provider" | "model">,
  most: Tokens,
): Promise<Call & { fits: boolean }> {
  const reservation = priceOf(target.provider, target.model, most);
  let fits = true;
  if (task.budget_micro_usd !== null) {
    const { _sum } = await tx.modelCall.aggregate({ where: { taskId: task.id }, _sum: { costMicroUsd: true } });
    fits = reservation !== null && Number(_sum.costMicroUsd ?? 0) + reservation <= task.budget_micro_usd;
  }
  const { id } = await tx.modelCall.create({
    data: {
      taskId: task.id,
      invocationId: target.invocation,
      provider: target.provider.name,
      requestedModel: target.model,
      outcome: "open",
      costMicroUsd: fits ? reservation : 0,
      estimated: true,
      priceTable: PRICE_TABLE,
    },
    select: { id: true },
  });
  return { ...target, id, taskId: task.id, reservation, fits };
}

/** Not fenced: a call costs money even if its invocation has ended since. Only the first settlement counts. */
export async function settle(services: Services, call: Call, settlement: Settlement): Promise<void> {
  const { outcome, httpStatus, tokens } = settlement;
  const answeringModel = settlement.answeringModel ? clip(plain(settlement.answeringModel), 200) : null;
  const cost = tokens === NO_TOKENS ? 0 : tokens ? costOf(call, answeringModel, tokens) : call.reservation;
  await changeTask(services, call.taskId, async (change) => {
    const { count } = await change.tx.modelCall.updateMany({
      where: { id: call.id, settledAt: null },
      data: {
        outcome,
        httpStatus,
        answeringModel,
        error: settlement.error ? clip(plain(settlement.error), 1000) : null,
        inputTokens: tokens?.input,
        outputTokens: tokens?.output,
        cacheReadTokens: tokens?.cache_read,
        cacheWrite5mTokens: tokens?.cache_write_5m,
        cacheWrite1hTokens: tokens?.cache_write_1h,
        costMicroUsd: cost,
        estimated: !tokens,
        settledAt: new Date(),
      },
    });
    if (count > 0) {
      change.record("model_call", {
        invocation: call.invocation,
        outcome,
        model: answeringModel,
        tokens,
        cost_micro_usd: cost,
      });
    }
  });
}

function costOf({ provider, model }: Call, answeringModel: string | null, tokens: Tokens): number | null {
  return priceOf(provider, answeringModel ?? model, tokens) ?? priceOf(provider, model, tokens);
}

export interface Spend {
  microUsd: number | null;
  estimated: boolean;
}

/** Leaves out calls in flight, whose reservations are far above what they will cost. */
export async function spendByTask(db: Db, taskIds: string[]): Promise<Map<string, Spend>> {
  const rows = await db.$queryRaw<{ task: string; total: bigint | null; estimated: boolean }[]>`
    SELECT task_id AS task, bool_or(estimated) AS estimated,
           CASE WHEN count(cost_micro_usd) = count(*) THEN sum(cost_micro_usd)::bigint END AS total
    FROM model_call WHERE task_id = ANY(${taskIds}) AND outcome <> 'open' GROUP BY task_id`;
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
