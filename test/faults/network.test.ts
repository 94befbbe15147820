// Messages that are lost, repeated or late, and processes that stand still.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { WORK_SUBJECT } from "../../proto/bus/nats-access.js";
import { deleteStream, deliverTwice, partition, pause, stop } from "./harness/faults.js";
import { seeded } from "./harness/random.js";
import { until } from "./harness/scenes.js";
import { useFleet } from "./harness/suite.js";

const stage = useFleet({ replicas: 2, runners: 2, slots: 2 });

const pastALease = () => sleep(stage.fleet.leaseSeconds * 1500);
const invocationsOf = async (job) => (await stage.scene.show(job)).invocations;
const statesOf = async (job) => (await invocationsOf(job)).map(({ kind, state }) => `${kind} ${state}`);
const UNDISTURBED = ["worker finished", "verifier finished"];

async function runnerOf(job) {
  const { runner } = (await invocationsOf(job)).at(-1);
  return stage.fleet.runners.find(({ name }) => name === runner);
}

test("the stream is deleted with work queued", async () => {
  const { fleet, scene } = stage;
  await stop(fleet, fleet.runners, "SIGINT", async () => {
    await Promise.all([scene.queued(), scene.queued(), scene.queued()]);
    await deleteStream(fleet);
  });
  await scene.playOut();
  for (const job of scene.jobs) expect(await statesOf(job)).toEqual(UNDISTURBED);
});

test("every message is delivered twice", async () => {
  const { fleet, scene, users } = stage;
  await deliverTwice(fleet, seeded(1, "echoes"), () => {
    for (const mode of ["lite", "max"] as const) {
      for (const fate of ["push", "push", "decline", "abandon"] as const) scene.start({ mode, fate });
    }
    return users.finish();
  });
  for (const { links } of fleet.members) expect(links.nats.echoes).toBeGreaterThan(0);
  for (const job of scene.jobs.filter(({ fate }) => fate === "push")) {
    expect(await statesOf(job)).toEqual(UNDISTURBED);
    const batches = await fleet.sql("SELECT document FROM log_batch WHERE task_id = $1", [job.id]);
    expect(JSON.stringify(batches).match(/wrote job/g)).toHaveLength(1);
  }
});

const ABSENCES = {
  paused: (runner, meanwhile) => pause([runner], meanwhile),
  "cut off": (runner, meanwhile) => partition(Object.values(runner.links), { reset: false }, meanwhile),
};

test.each(Object.keys(ABSENCES))("a runner that is %s past its lease comes back, and is not heard", async (how) => {
  const { scene } = stage;
  const job = await scene.inWork();
  const late = await runnerOf(job);
  await ABSENCES[how](late, async () => {
    // Its worker goes on, so that it has a call to make and a change to hand in when it is back.
    await scene.release();
    await until(async () => (await invocationsOf(job))[1]?.state === "leased");
  });
  await scene.playOut();
  const { invocations, deltas, model_calls } = await scene.show(job);
  expect(await statesOf(job)).toEqual(["worker revoked", ...UNDISTURBED]);
  expect(deltas).toEqual([invocations[1].id]);
  expect(model_calls.map(({ invocation }) => invocation)).toEqual([invocations[1].id]);

  const others = stage.fleet.runners.filter((runner) => runner !== late);
  await stop(stage.fleet, others, "SIGINT", () => scene.start().done);
});

test("an engine that stands still under a claimed task costs it no attempt, though it is soon back", async () => {
  const { fleet, scene } = stage;
  await until(async () => (await fleet.containers()).length === 0);
  // Its runner claims it over the bus, and then waits here for its manifest.
  const mends = fleet.runners.map(({ links }) => links.http.cut());
  const job = scene.start();
  await until(async () => job.id && (await scene.show(job)).state === "running");
  await pause([fleet.engine.daemon], async () => {
    for (const mend of mends) mend();
    await until(async () => (await invocationsOf(job)).length > 1);
  });
  await scene.playOut();
  expect(await statesOf(job)).toEqual(["worker revoked", ...UNDISTURBED]);
});

const OUTAGES = {
  "NATS is down": (fleet, meanwhile) => stop(fleet, [fleet.nats], "SIGKILL", meanwhile),
  "PostgreSQL is down": (fleet, meanwhile) => stop(fleet, [fleet.postgres], "SIGINT", meanwhile),
  "the replicas are cut off from NATS": (fleet, meanwhile) =>
    partition(
      fleet.replicas.map(({ links }) => links.nats),
      { reset: true },
      meanwhile,
    ),
  "the replicas are cut off from PostgreSQL": (fleet, meanwhile) =>
    partition(
      fleet.replicas.map(({ links }) => links.database),
      { reset: false },
      meanwhile,
    ),
  "one replica is cut off from everything": (fleet, meanwhile) =>
    partition(Object.values(fleet.replicas[0].links), { reset: false }, meanwhile),
  "the runners are cut off from HTTP": (fleet, meanwhile) =>
    partition(
      fleet.runners.map(({ links }) => links.http),
      { reset: true },
      meanwhile,
    ),
};

test.each(Object.keys(OUTAGES))("no running work is lost when %s for longer than a lease", async (outage) => {
  const { fleet, scene } = stage;
  const jobs = await Promise.all([scene.inWork(), scene.inCall("work"), scene.inGate()]);
  await OUTAGES[outage](fleet, async () => {
    await Promise.all([scene.unblock(), scene.release()]);
    await pastALease();
  });
  await scene.playOut();
  for (const job of jobs) expect(await statesOf(job)).toEqual(UNDISTURBED);
});

test("connections to NATS that are dropped with no word are replaced", async () => {
  const { fleet, scene } = stage;
  for (const { links } of fleet.members) links.nats.strand();
  const job = scene.start();
  await job.done;
  expect(await statesOf(job)).toEqual(UNDISTURBED);
});

test("a JetStream that hangs, as it can after its disk fills, holds up no claim, heartbeat or result", async () => {
  const { fleet, scene } = stage;
  const links = fleet.members.map(({ links }) => links.nats);
  const held = await scene.inWork();
  for (const link of links) link.strandsOn = new RegExp(`PUB (\\$JS\\.|${WORK_SUBJECT}\\.)`);
  onTestFinished(() => links.forEach((link) => (link.strandsOn = undefined)));
  const fresh = scene.start();
  await Promise.all([fresh.done, pastALease()]);
  await scene.playOut();
  for (const job of [held, fresh]) expect(await statesOf(job)).toEqual(UNDISTURBED);
});

test("a replica that freezes inside a transaction does not hold up the other", async () => {
  const { fleet, scene } = stage;
  const [frozen, other] = fleet.replicas;
  const holder = await fleet.connect();
  await stop(fleet, [other], "SIGTERM", async () => {
    // It takes the ledger's lock, which every change needs, and then waits here.
    await holder.query("BEGIN; LOCK TABLE ledger_entry IN SHARE MODE");
    scene.start();
    const waiting = `SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'INSERT%ledger_entry%'`;
    await until(async () => (await fleet.sql(waiting)).length > 0);
    await pause([frozen], async () => {
      await holder.end();
      await other.start();
      const job = scene.start({ fate: "decline" });
      await job.done;
      expect(job.surprise).toBeUndefined();
    });
  });
});
