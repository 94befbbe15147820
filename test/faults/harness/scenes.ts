// Holds tasks still at a chosen point, so that a fault strikes there and no test waits on a clock.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { HOLD } from "../../support/deployments.js";
import type { Fleet } from "./fleet.js";
import type { Job, Plan, Users } from "./jobs.js";

export const until = (check: () => unknown, message?: string) =>
  expect.poll(check, { timeout: 240_000, interval: 300, message }).toBeTruthy();

export class Scene {
  readonly jobs: Job[] = [];
  private open: () => void;
  private readonly opened = new Promise<void>((resolve) => (this.open = resolve));
  private readonly calls = new Map<string, () => Promise<void>>();
  private readonly locks = [];

  constructor(
    private readonly fleet: Fleet,
    private readonly users: Users,
  ) {
    fleet.provider.onCall = (job, step) => this.calls.get(`${job} ${step}`)?.();
  }

  /** Its worker's call, or one of its reviews, has reached the provider. */
  inCall(step: "plan" | "work" | "final") {
    return this.held((wait) => {
      const job = this.start({ mode: step === "work" ? "lite" : "max" });
      this.calls.set(`${job.name} ${step}`, wait);
      return job;
    });
  }

  inWork(plan: Plan = {}) {
    return this.printing(this.start({ work: HOLD, ...plan }));
  }

  inGate(plan: Plan = {}) {
    return this.printing(this.start({ gate: HOLD, ...plan }));
  }

  /** A new repository, so that no runner has its environment. */
  async inSetup(command = HOLD) {
    const policy = JSON.stringify({ setup: [{ argv: ["sh", "-ec", command] }] });
    return this.printing(this.start({ repository: await this.users.register({ ".countersign.yaml": policy }) }));
  }

  /** A replica has audited its capture, and is inside the transaction that seals it. */
  inAudit() {
    return this.blockedAt("delta");
  }

  /** A replica has resolved it, and is inside the transaction that accepts it. No other task can move meanwhile. */
  inSubmission() {
    return this.blockedAt("task");
  }

  awaitingApproval(plan: Plan = {}) {
    return this.held((wait) => this.start({ ...plan, beforeApproval: wait }));
  }

  /** The remote has been sent its commit. With `arrived` it has taken it, and has not said so. */
  inPush({ arrived }: { arrived: boolean }) {
    const hold = (wait) => async (serve) => {
      const reply = arrived && (await serve());
      await wait();
      return reply || serve();
    };
    return this.held((wait) =>
      this.start({ beforeLanding: () => this.fleet.forge.once(/^POST .*receive-pack/, hold(wait)) }),
    );
  }

  /** Every slot must be taken. */
  async queued() {
    const job = this.start();
    await this.reach(job, async () => job.id && (await this.show(job)).state === "queued");
    return job;
  }

  show({ id }: Job) {
    return this.users.must(`/tasks/${id}`);
  }

  start(plan?: Plan) {
    this.jobs.push(this.users.start(plan));
    return this.jobs.at(-1);
  }

  /** Lets all go on but the sandboxes. */
  async unblock() {
    this.open();
    await Promise.all(this.locks.splice(0).map((client) => client.end()));
  }

  /** Lets the sandboxes that are running now go on. */
  async release() {
    const { docker } = this.fleet;
    for (const { Id } of await this.fleet.containers()) {
      await docker
        .getContainer(Id)
        .exec({ Cmd: ["touch", "/tmp/go"] })
        .then((exec) => exec.start({ Detach: true }))
        .then((stream) => stream.resume())
        // It has ended, or has not started.
        .catch(() => {});
    }
  }

  /** Lets everything go on until each user is done. */
  async playOut() {
    await this.unblock();
    let done = false;
    void this.users.finish().then(() => (done = true));
    for (; !done; await sleep(1000)) await this.release();
  }

  private async held(start: (wait: () => Promise<void>) => Job) {
    let arrived = false;
    const job = start(() => ((arrived = true), this.opened));
    await this.reach(job, () => arrived);
    return job;
  }

  private async printing(job: Job) {
    const query = `SELECT 1 FROM log_batch WHERE task_id = $1 AND document LIKE '%"started%'`;
    await this.reach(job, async () => job.id && (await this.fleet.sql(query, [job.id])).length > 0);
    return job;
  }

  private async blockedAt(table: string) {
    const client = await this.fleet.connect();
    this.locks.push(client);
    await client.query(`BEGIN; LOCK TABLE ${table} IN SHARE MODE`);
    const job = this.start();
    const query = `SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'INSERT INTO %"${table}"%'`;
    await this.reach(job, async () => (await this.fleet.sql(query)).length > 0);
    return job;
  }

  private async reach(job: Job, isThere: () => unknown) {
    await until(async () => job.surprise ?? (await isThere()), `${job.name} did not get there`);
    expect(job.surprise).toBeUndefined();
  }
}
