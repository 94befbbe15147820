import { expect, inject, onTestFailed, onTestFinished, test } from "vitest";
import { Fleet } from "../faults/harness/fleet.js";
import { violations } from "../faults/harness/invariants.js";
import { Users } from "../faults/harness/jobs.js";
import { storm } from "../faults/harness/storm.js";
import { saveLogs } from "../faults/harness/suite.js";
import { cpuSeconds } from "./cpu.js";
import { Memory } from "./memory.js";

const { tasks, minutes = Infinity, seed, calm } = inject("soak");
const SAMPLES = 20;

test(`up to ${tasks} tasks under random faults, with seed ${seed}`, { timeout: 0 }, async () => {
  const began = Date.now();
  const say = (text) => console.log(`${String(Math.round((Date.now() - began) / 1000)).padStart(5)} s  ${text}`);
  say(
    `Starting two replicas and three runners. To repeat this: npm run soak -- --tasks ${tasks} --seed ${seed} --calm ${calm}`,
  );
  const fleet = await Fleet.start({ seed, replicas: 2, runners: 3, slots: 2 });
  onTestFinished(() => fleet.remove(), 300_000);
  onTestFailed(() => console.error(saveLogs(fleet)));
  const users = new Users(fleet);
  await users.register();

  const memory = new Memory([fleet.replicas[0], fleet.runners[0]]);
  const [cpuBefore, stormBegan] = [cpuSeconds(), Date.now()];
  const struck = await storm(fleet, users, {
    seed,
    tasks,
    deadline: stormBegan + minutes * 60_000,
    atOnce: 12,
    faultMs: [500, fleet.leaseSeconds * 1500],
    calmMs: [calm * 500, calm * 1500],
    onFault: (name, ms) => say(`${name} (${(ms / 1000).toFixed(1)} s)`),
    async onTask({ name, surprise }, done) {
      if (surprise) say(`FAILED ${name}: ${surprise}`);
      if (done % Math.ceil(tasks / SAMPLES) === 0) say(`${done} done; ${await memory.sample()}`);
    },
  });
  const [cpu, seconds] = [cpuSeconds() - cpuBefore, (Date.now() - stormBegan) / 1000];

  const broken = [...(await violations(fleet, users)), ...memory.violations()];
  const [{ lost, calls, estimated }] = await fleet.sql(`
    SELECT (SELECT count(*) FROM ledger_entry WHERE document::jsonb->>'type' = 'lost') AS lost,
           count(*) AS calls, count(*) FILTER (WHERE estimated) AS estimated FROM model_call`);
  const ran = users.jobs.length;
  say(
    `${ran} tasks and ${struck.length} faults in ${Math.round(seconds)} s. ${lost} invocations were lost and retried.`,
  );
  say(`${calls} model calls, of which ${estimated} are marked as estimated.`);
  say(`The fleet, its containers and this harness used ${(cpu / ran).toFixed(2)} s of CPU a task.`);
  say(memory.summary());
  expect(broken).toEqual([]);
});
