import { count } from "../../proto/text.js";
import { workersOn } from "../gateway/concurrency.js";
import { activePauses, pausesSql } from "../gateway/pauses.js";
import type { Services } from "../services.js";
import { hasAgent } from "../tasks/lifecycle/move.js";
import { changeTask, type TaskTransaction } from "../tasks/transaction.js";

const LOOK_AGAIN_MS = 1000;

export function describeLimit(provider: string, limit: number): string {
  return `the provider "${provider}" takes ${count(limit, "worker")} at once (providers.${provider}.concurrency)`;
}

/** Keeps a queued worker from taking a sandbox in which it could only wait for its provider. Returns true if it did. */
export async function holdBack({ config }: Services, change: TaskTransaction, invocation: string): Promise<boolean> {
  const { tx, task } = change;
  const provider = hasAgent(task) ? task.route?.provider : undefined;
  if (provider === undefined) return false;

  const pauses = await activePauses(tx);
  if (pauses.some((pause) => pause.provider === provider)) {
    await change.dispatch({ type: "paused", invocation, pauses });
    return true;
  }
  const limit = config.providers[provider]?.concurrency;
  if (limit === undefined || (await workersOn(tx, provider)) < limit) return false;
  await change.dispatch({ type: "delayed", reason: `Waiting: ${describeLimit(provider, limit)}.` });
  // All that already wait for it too, or a long queue would keep every claim from what lies behind it. Not in their
  // documents, or each look would be an entry in the ledger.
  await tx.$executeRaw`
    UPDATE task SET not_before = ${new Date(Date.now() + LOOK_AGAIN_MS).toISOString()}::timestamptz
    WHERE id IN (SELECT task.id FROM task JOIN invocation ON task_id = task.id
                 WHERE invocation.state = 'queued' AND provider = ${provider}
                   AND (task.id = ${task.id} OR not_before <= ${new Date().toISOString()}::timestamptz)
                 FOR NO KEY UPDATE OF task SKIP LOCKED)`;
  return true;
}

/** Frees each task that waits for a pause which has been ended or shortened, even one that was held back meanwhile. */
export async function releaseHeld(services: Services): Promise<void> {
  const held = await services.db.$queryRaw<{ id: string }[]>`
    SELECT task.id FROM task JOIN invocation ON task_id = task.id
    WHERE invocation.state = 'queued' AND not_before > ${new Date(Date.now() + 2 * LOOK_AGAIN_MS).toISOString()}::timestamptz
      AND NOT EXISTS (SELECT FROM json_to_recordset(${pausesSql()}) AS pause (provider text, until bigint)
                      WHERE pause.provider = invocation.provider AND until >= extract(epoch FROM not_before) * 1000)
    ORDER BY created_at`;
  for (const { id } of held) {
    await changeTask(services, id, async (change) => {
      const { until, back_off } = change.task.delay ?? {};
      if (until && !back_off) await change.dispatch({ type: "delayed", reason: null });
    });
  }
}
