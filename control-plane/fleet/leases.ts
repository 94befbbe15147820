import type { FastifyRequest } from "fastify";
import * as z from "zod";
import { LEASE_HEADER, STALE_LEASE } from "../../proto/api.js";
import { Manifest } from "../../proto/invocation.js";
import { Task } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { HttpFailure } from "../errors.js";
import type { Db, Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { changeTask, transact, type TaskRow, type TaskTransaction } from "../tasks/transaction.js";
import { holdBack } from "./holds.js";

export const LeaseHeaders = z.looseObject({ [LEASE_HEADER]: z.string() });

const CLAIM_LOCKS = 1;

/** A runner's right to speak for one invocation. It ends when the task moves on, whatever the runner believes. */
export interface Lease {
  id: string;
  runner: Principal;
}

export class StaleLease extends HttpFailure {
  constructor() {
    super(STALE_LEASE, "This lease has ended.", "cancelled");
  }
}

export function leaseOf({ headers, principal }: FastifyRequest): Lease {
  return { id: String(headers[LEASE_HEADER]), runner: principal };
}

/** Gives out the oldest task's queued invocation that can start. A repeated claim gets the same one. */
export async function claim(services: Services, lease: Lease, holder: Holder): Promise<string | undefined> {
  // Fixed, so that a task which is held back cannot come round again within this claim.
  const now = new Date().toISOString();
  for (;;) {
    const claimed = await claimOldest(services, lease, holder, now);
    if (claimed !== null) return claimed;
  }
}

export interface Holder {
  instance: string;
  boot: string;
}

/** Null if that task could not start, and is now out of the way. */
async function claimOldest(
  services: Services,
  lease: Lease,
  holder: Holder,
  now: string,
): Promise<string | null | undefined> {
  let earlier: string | undefined;
  const claimed = await transact(
    services,
    async (tx) => {
      // A repeat can arrive while its first copy is still committing.
      await tx.$executeRaw`SELECT pg_advisory_xact_lock(${CLAIM_LOCKS}, hashtext(${lease.id}))`;
      earlier = (
        await tx.invocation.findFirst({ where: { lease: lease.id, runnerId: lease.runner.id }, select: { id: true } })
      )?.id;
      if (earlier || !(await mayClaim(tx, lease.runner))) return [];
      return tx.$queryRaw<TaskRow[]>`
        SELECT document, instructions FROM task
        WHERE state = 'queued' AND (not_before IS NULL OR not_before <= ${now}::timestamptz)
        ORDER BY created_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED`;
    },
    async (change) => {
      const invocation = change.task.invocation?.id ?? "";
      if (await holdBack(services, change, invocation)) return null;
      await change.dispatch({ type: "claimed", invocation, runner: lease.runner.name });
      await change.tx.invocation.updateMany({
        where: { id: invocation },
        data: {
          state: "leased",
          lease: lease.id,
          runnerId: lease.runner.id,
          runnerInstance: holder.instance,
          runnerBoot: holder.boot,
          claimedAt: new Date(),
        },
      });
      await renew({ db: change.tx, config: services.config }, lease);
      return invocation;
    },
  );
  return earlier ?? claimed;
}

/** Locked, so that once a runner is drained or revoked, all that it will ever hold can be seen. */
async function mayClaim(tx: Tx, { id, token }: Principal): Promise<boolean> {
  const rows = await tx.$queryRaw<unknown[]>`
    SELECT 1 FROM principal JOIN token ON principal_id = id
    WHERE id = ${id} AND sha256 = ${token?.sha256} AND drained_at IS NULL AND revoked_at IS NULL FOR SHARE`;
  return rows.length > 0;
}

/** By the database's clock, which every replica shares. */
export async function renew(
  { db, config }: Pick<Services, "config"> & { db: Pick<Db, "$executeRaw"> },
  lease: Lease,
): Promise<void> {
  const renewed = await db.$executeRaw`
    UPDATE invocation SET lease_expires_at = now() + make_interval(secs => ${config.fleet.lease_seconds})
    WHERE lease = ${lease.id} AND runner_id = ${lease.runner.id} AND state = 'leased'`;
  if (renewed === 0) throw new StaleLease();
}

export async function checkLease(db: Db, lease: Lease): Promise<void> {
  const rows = await db.$queryRaw<unknown[]>`
    SELECT 1 FROM invocation WHERE lease = ${lease.id} AND runner_id = ${lease.runner.id} AND state = 'leased'`;
  if (rows.length === 0) throw new StaleLease();
}

/** For reads. Whatever writes must use `withLease`. */
export async function readLeased(db: Db, lease: Lease): Promise<{ task: Task; manifest: Manifest }> {
  const [row] = await db.$queryRaw<{ document: string; manifest: string }[]>`
    SELECT document, manifest FROM invocation JOIN task ON task.id = task_id
    WHERE lease = ${lease.id} AND runner_id = ${lease.runner.id} AND invocation.state = 'leased'`;
  if (!row) throw new StaleLease();
  return { task: Task.parse(JSON.parse(row.document)), manifest: Manifest.parse(JSON.parse(row.manifest)) };
}

/** The fence: `work` runs with the task locked, and only while the lease's invocation is the task's current one. */
export async function withLease<T>(
  services: Services,
  lease: Lease,
  work: (change: TaskTransaction, invocation: string) => Promise<T>,
): Promise<T> {
  const done = await transact(
    services,
    (tx) => tx.$queryRaw<(TaskRow & { invocation: string })[]>`
      SELECT document, instructions, invocation.id AS invocation FROM invocation JOIN task ON task.id = task_id
      WHERE lease = ${lease.id} AND runner_id = ${lease.runner.id} FOR NO KEY UPDATE OF task`,
    async (change, { invocation }) => {
      if (change.task.invocation?.id !== invocation) throw new StaleLease();
      return { value: await work(change, invocation) };
    },
  );
  if (!done) throw new StaleLease();
  return done.value;
}

/** Ends these leases, and queues their work again. */
export async function takeBack(
  services: Services,
  invocations: { id: string; taskId: string }[],
  why: { type: "lost"; reason: string } | { type: "released" },
): Promise<void> {
  for (const { id, taskId } of invocations) {
    await changeTask(services, taskId, async (change) => {
      if (change.task.invocation?.id === id) await change.dispatch({ ...why, invocation: id });
    });
  }
}
