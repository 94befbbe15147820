import type { Principal } from "../auth/principal.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { transact, type TaskRow, type TaskTransaction } from "../tasks/transaction.js";
import { holdBack } from "./holds.js";
import { readHeads, warmthOf, type Head } from "./lanes.js";
import type { Lease } from "./leases.js";
import { offer } from "./offers.js";
import { markWarm } from "./presence.js";
import { canTake, fits, readProcesses, UNDECLARED, type Process } from "./processes.js";

const CLAIM_LOCKS = 1;
/** How long new work is kept for a runner that is free and holds its caches. */
const KEPT_MS = 1000;

export interface Holder {
  instance: string;
  boot: string;
}

export interface Claimed {
  invocation?: string;
  /** It passed over work that is kept for another runner. */
  deferred?: boolean;
}

/** Gives out the next invocation that is due and fits the runner. A repeated claim gets the same one. */
export async function claim(services: Services, lease: Lease, holder: Holder): Promise<Claimed> {
  // A runner claims until it gets nothing, so half of all claims end here. One statement sees a grant or its task.
  const hopes = await services.db.$queryRaw<unknown[]>`
    SELECT 1 WHERE (SELECT lane FROM task WHERE state = 'queued' ORDER BY lane LIMIT 1) IS NOT NULL
                OR EXISTS (SELECT FROM invocation WHERE lease = ${lease.id})`;
  if (hopes.length === 0) return {};
  // Fixed, so that a task which is held back cannot come round again within this claim.
  const now = new Date().toISOString();
  for (;;) {
    const attempt = new Claim(services, lease, holder, now);
    const started = await transact(services, attempt.lockNext.bind(attempt), attempt.start.bind(attempt));
    if (started !== false) return attempt.outcome;
  }
}

class Claim {
  readonly outcome: Claimed = {};
  private own: Process;

  constructor(
    private readonly services: Services,
    private readonly lease: Lease,
    private readonly holder: Holder,
    private readonly now: string,
  ) {
    this.own = { ...UNDECLARED, instance: holder.instance };
  }

  async lockNext(tx: Tx): Promise<TaskRow[]> {
    const { id, runner } = this.lease;
    // A repeat can arrive while its first copy is still committing.
    await tx.$executeRaw`SELECT pg_advisory_xact_lock(${CLAIM_LOCKS}, hashtext(${id}))`;
    const [earlier] = await tx.$queryRaw<{ id: string }[]>`
      SELECT id FROM invocation WHERE lease = ${id} AND runner_id = ${runner.id}`;
    this.outcome.invocation = earlier?.id;
    const heads = earlier ? [] : await readHeads(tx, this.now);
    if (heads.length === 0 || !(await mayClaim(tx, runner))) return [];

    this.own = (await readProcesses(tx, { runnerId: runner.id, instance: this.holder.instance }))[0] ?? this.own;
    let read: Promise<Process[]> | undefined;
    const others = (): Promise<Process[]> => (read ??= readProcesses(tx));
    const unfit = heads.filter(({ needs }) => !fits(this.own, needs));
    for (const head of heads) {
      if (unfit.includes(head) || (await this.leaveToWarmer(head, others))) continue;
      const rows = await tx.$queryRaw<TaskRow[]>`
        SELECT document, instructions FROM task
        WHERE state = 'queued' AND lane = ${head.lane} AND (not_before IS NULL OR not_before <= ${this.now}::timestamptz)
        ORDER BY lane, created_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED`;
      if (rows.length > 0) return rows;
    }
    // It took an announcement that another runner needs.
    if (unfit.length > 0) offer(this.services, unfit, await others());
    return [];
  }

  /** False if the task could not start, and is now out of the way. */
  async start(change: TaskTransaction): Promise<boolean> {
    const { services, lease, holder } = this;
    const invocation = change.task.invocation?.id ?? "";
    if (await holdBack(services, change, invocation)) return false;
    await change.dispatch({ type: "claimed", invocation, runner: lease.runner.name });
    const [leased] = await change.tx.$queryRaw<{ kind: string; queuedAt: Date }[]>`
      UPDATE invocation
      SET state = 'leased', lease = ${lease.id}, runner_id = ${lease.runner.id}, runner_instance = ${holder.instance},
          runner_boot = ${holder.boot}, claimed_at = ${new Date().toISOString()}::timestamptz,
          lease_expires_at = now() + make_interval(secs => ${services.config.fleet.lease_seconds})
      WHERE id = ${invocation} RETURNING kind, queued_at AS "queuedAt"`;
    if (leased) change.measures.push({ type: "claimed", invocation, runner: lease.runner.name, ...leased });
    const warmth = warmthOf(change.task);
    if (!this.own.warm.includes(warmth)) await markWarm(change.tx, lease.runner.id, holder.instance, warmth);
    this.outcome.invocation = invocation;
    return true;
  }

  private async leaveToWarmer(head: Head, others: () => Promise<Process[]>): Promise<boolean> {
    const { warmth, needs, since } = head;
    if (this.own.warm.includes(warmth) || Date.parse(this.now) - since.getTime() > KEPT_MS) return false;
    const warmer = (await others()).filter((other) => other.warm.includes(warmth) && canTake(other, needs));
    offer(this.services, [head], warmer);
    this.outcome.deferred ||= warmer.length > 0;
    return warmer.length > 0;
  }
}

/** Locked, so that once a runner is drained or revoked, all that it will ever hold can be seen. */
async function mayClaim(tx: Tx, { id, token }: Principal): Promise<boolean> {
  const rows = await tx.$queryRaw<unknown[]>`
    SELECT 1 FROM principal JOIN token ON principal_id = id
    WHERE id = ${id} AND sha256 = ${token?.sha256} AND drained_at IS NULL AND revoked_at IS NULL FOR SHARE`;
  return rows.length > 0;
}
