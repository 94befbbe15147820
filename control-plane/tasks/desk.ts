import { randomUUID } from "node:crypto";
import type { Task } from "../../proto/task.js";
import { pinOnTask } from "../../proto/telemetry/log.js";
import { callDirectly } from "../answers/call.js";
import { conduct } from "../review/conduct.js";
import type { Services } from "../services.js";
import { tend } from "../tree/tend.js";
import { findTask } from "./lookup.js";
import { tendingName } from "./names.js";
import { changeTask, closeOpenCalls, type TaskTransaction } from "./transaction.js";

const MAX_AT_ONCE = 32;

interface Claim {
  id: string;
  taskId: string;
  holder: string;
}

/** Runs this process's share of reviews, direct calls and tending. Each is leased, so one that a dead server held is done again. */
export class ReviewDesk {
  private readonly running = new Set<Promise<void>>();

  constructor(private readonly services: () => Services) {}

  wake(): void {
    const { stopping, log } = this.services();
    if (stopping.aborted || this.running.size >= MAX_AT_ONCE) return;
    const turn = this.takeOne()
      .catch((error: unknown) => {
        log.warn({ err: error }, "a review failed, and will be repeated");
      })
      .finally(() => this.running.delete(turn));
    this.running.add(turn);
  }

  async idle(): Promise<void> {
    await Promise.all(this.running);
  }

  private async takeOne(): Promise<void> {
    const services = this.services();
    const { db, config } = services;
    const [claim] = await db.$queryRaw<Claim[]>`
      UPDATE open_review SET holder = ${randomUUID()}, again = false,
                             expires_at = now() + make_interval(secs => ${config.fleet.lease_seconds})
      WHERE id = (SELECT id FROM open_review WHERE expires_at < now() ORDER BY expires_at LIMIT 1 FOR UPDATE SKIP LOCKED)
      RETURNING id, task_id AS "taskId", holder`;
    if (!claim) return;
    this.wake();
    await review(services, claim);
  }
}

async function review(services: Services, { id, taskId, holder }: Claim): Promise<void> {
  const { db, bus, config, stopping } = services;
  const lost = new AbortController();
  const lose = (): void => {
    lost.abort();
  };
  const extend = (seconds: number): Promise<number> => db.$executeRaw`
    UPDATE open_review SET expires_at = now() + make_interval(secs => ${seconds}) WHERE id = ${id} AND holder = ${holder}`;
  const renew = async (): Promise<void> => {
    // A database that is away may be back before the lease runs out.
    if ((await extend(config.fleet.lease_seconds).catch(() => 1)) === 0) lose();
  };
  const renewal = setInterval(() => void renew(), (config.fleet.lease_seconds * 1000) / 3);
  const unsubscribe = bus.onSignal("revoked", id, lose);
  stopping.addEventListener("abort", lose);
  try {
    stopping.throwIfAborted();
    if (id === tendingName(taskId)) {
      await tend(services, taskId, lost.signal);
      const { count } = await db.openReview.deleteMany({ where: { id, holder, again: false } });
      if (count > 0) return;
      await db.openReview.updateMany({ where: { id, holder }, data: { holder: null, expiresAt: new Date(0) } });
      setImmediate(() => {
        services.reviewDesk.wake();
      });
      return;
    }
    const record = await perform(services, await findTask(db, taskId), id, lost.signal);
    await changeTask(services, taskId, async (change) => {
      const { count } = await change.tx.openReview.deleteMany({ where: { id, holder } });
      if (count === 0 || !record) return;
      await closeOpenCalls(change.tx, taskId);
      await record(change);
    });
  } catch (error) {
    if (stopping.aborted) await extend(-1);
    else if (!lost.signal.aborted) throw pinOnTask(error, taskId);
  } finally {
    clearInterval(renewal);
    unsubscribe();
    stopping.removeEventListener("abort", lose);
  }
}

/** Undefined if the task no longer waits for it. */
async function perform(
  services: Services,
  task: Task,
  id: string,
  signal: AbortSignal,
): Promise<((change: TaskTransaction) => Promise<void>) | undefined> {
  if (task.invocation?.id === id) return callDirectly(services, task, id, signal);
  if (task.reviewing?.id !== id) return undefined;
  const event = await conduct(services, task, task.reviewing, signal);
  return (change) => change.dispatch(event);
}
