import { createHash } from "node:crypto";
import { clip, plain } from "../../proto/text.js";
import { NO_TOKENS, type CallOutcome, type Tokens } from "../../proto/usage.js";
import { accountOf } from "../budgets/caps.js";
import { addSpend } from "../budgets/spend.js";
import { throughOutage } from "../outage.js";
import type { Db } from "../prisma/database.js";
import { identify } from "../routing/catalogue.js";
import type { Services } from "../services.js";
import { changeTask, type TaskTransaction } from "../tasks/transaction.js";
import { HOLD_SECONDS } from "./concurrency.js";
import { pause, type Limit } from "./pauses.js";
import { costOf, mostCostOf, priceTableOf } from "./prices.js";
import type { Provider } from "./providers.js";

export interface Target {
  /** The worker's invocation, or the review. */
  invocation: string;
  provider: Provider;
  model: string;
  /** As the call itself asks for it. */
  effort?: string;
}

export interface Call extends Omit<Target, "effort"> {
  id: bigint;
  taskId: string;
  startedAt: Date;
  reservation: number | null;
}

export interface Settlement {
  outcome: CallOutcome;
  httpStatus?: number;
  /** Every name that the reply gave for a model that served it. */
  models?: Iterable<string>;
  replyId?: string;
  /** Null when the provider may have done work that it did not count for us. */
  tokens: Tokens | null;
  error?: string | null;
  /** Present if the provider turned the call away for its rate or its quota. */
  limit?: Limit;
}

/** A call is charged its reservation from this moment, so no crash or race can take spend past the budget. */
export async function reserve({ tx, task }: TaskTransaction, target: Target, most: Tokens, now: Date): Promise<Call> {
  const { invocation, provider, model, effort = null } = target;
  const reservation = most === NO_TOKENS ? 0 : mostCostOf(provider, model, most);
  const account = accountOf(task);
  const [row] = await tx.$queryRaw<{ id: bigint }[]>`
    INSERT INTO model_call (task_id, invocation_id, user_name, repository, provider, requested_model, requested_effort,
                            outcome, cost_micro_usd, estimated, price_table, started_at, held_until)
    VALUES (${task.id}, ${invocation}, ${account.user}, ${account.repository}, ${provider.name}, ${model}, ${effort},
            'open', ${reservation}, true, ${priceTableOf(provider, model)}, ${now.toISOString()}::timestamptz,
            now() + make_interval(secs => ${HOLD_SECONDS}))
    RETURNING id`;
  if (!row) throw new Error("a call was not recorded");
  await addSpend(tx, account, now, reservation ?? 0);
  return { id: row.id, taskId: task.id, invocation, provider, model, startedAt: now, reservation };
}

/** Not fenced: a call costs money even if its invocation has ended since. Only the first settlement counts. */
export async function settle(services: Services, call: Call, settlement: Settlement): Promise<void> {
  const { outcome, httpStatus, tokens } = settlement;
  const models = distinctModels(settlement.models ?? []);
  // The catalogue takes no list for a model, so a reply that named several can never pass for independent.
  const answeringModel = clip(plain(models.join(", ")), 200) || null;
  const cost = tokens === NO_TOKENS ? 0 : tokens ? costOf(call.provider, call.model, models, tokens) : call.reservation;
  services.inFlight.delete(call.id);
  const write = async (change: TaskTransaction): Promise<void> => {
    const { count } = await change.tx.modelCall.updateMany({
      where: { id: call.id, settledAt: null },
      data: {
        outcome,
        httpStatus,
        answeringModel,
        replyId: settlement.replyId && storedId(settlement.replyId),
        error: settlement.error ? clip(plain(settlement.error), 1000) : null,
        inputTokens: tokens?.input,
        outputTokens: tokens?.output,
        cacheReadTokens: tokens?.cache_read,
        cacheWrite5mTokens: tokens?.cache_write_5m,
        cacheWrite1hTokens: tokens?.cache_write_1h,
        costMicroUsd: cost,
        estimated: !tokens,
        settledAt: new Date(),
        heldUntil: null,
      },
    });
    if (count === 0) return;
    await addSpend(change.tx, accountOf(change.task), call.startedAt, (cost ?? 0) - (call.reservation ?? 0));
    change.measures.push({ type: "settled", call, outcome, httpStatus, tokens, microUsd: cost });
    change.record("model_call", {
      invocation: call.invocation,
      outcome,
      model: answeringModel,
      tokens,
      cost_micro_usd: cost,
    });
    if (settlement.limit) await pause(change, call.provider.name, settlement.limit, settlement.error ?? "HTTP 429");
  };
  // Otherwise a reply that has been paid for would be thrown away, and charged at its reservation.
  await throughOutage(services, () => changeTask(services, call.taskId, write));
}

/** The first name of each model. One reply may spell a model in two ways. */
export function distinctModels(names: Iterable<string>): string[] {
  const first = new Map<string, string>();
  for (const name of names) {
    const model = identify(name, {})?.model ?? name;
    if (!first.has(model)) first.set(model, name);
  }
  return [...first.values()];
}

/** Shorter ids, such as Ollama's, repeat by chance. */
const SHORTEST_UNIQUE_ID = 20;

/** Whether the reply was already recorded for another review, as when a gateway answers from its cache. */
export async function isReplayed(db: Db, { invocation }: Call, replyId = ""): Promise<boolean> {
  if (replyId.length < SHORTEST_UNIQUE_ID) return false;
  return (await db.modelCall.count({ where: { replyId: storedId(replyId), invocationId: { not: invocation } } })) > 0;
}

/** Some gateways' ids are too long to index, and differ only at their end. */
function storedId(id: string): string {
  return /^[!-~]{1,200}$/.test(id) ? id : `sha256:${createHash("sha256").update(id).digest("hex")}`;
}
