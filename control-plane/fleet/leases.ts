import type { FastifyRequest } from "fastify";
import * as z from "zod";
import { LEASE_HEADER, STALE_LEASE } from "../../proto/api.js";
import { Manifest } from "../../proto/invocation.js";
import { Task } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import type { Services } from "../services.js";
import type { Lost } from "../tasks/lifecycle/losing.js";
import { changeTask, transact, type TaskRow, type TaskTransaction } from "../tasks/transaction.js";

export const LeaseHeaders = z.looseObject({ [LEASE_HEADER]: z.string() });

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

/** By the database's clock, which every replica shares. */
export async function renew({ db, config }: Services, lease: Lease): Promise<void> {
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
  why: Omit<Lost, "invocation"> | { type: "released" },
): Promise<void> {
  for (const { id, taskId } of invocations) {
    await changeTask(services, taskId, async (change) => {
      if (change.task.invocation?.id === id) await change.dispatch({ ...why, invocation: id });
    });
  }
}
