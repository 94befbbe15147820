// Each part is ended while there is a task in every phase. `useFleet` then checks that all of them finish.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { stop } from "./harness/faults.js";
import { useFleet } from "./harness/suite.js";

const stage = useFleet({ replicas: 2, runners: 2, slots: 2 });

/** Those that need no sandbox come first, since the next four take every slot. */
async function fillEveryPhase() {
  const { scene } = stage;
  const [plan, approval, final, push] = await Promise.all([
    scene.inCall("plan"),
    scene.awaitingApproval(),
    scene.inCall("final"),
    scene.inPush({ arrived: false }),
  ]);
  const [setup, call, gate] = await Promise.all([scene.inSetup(), scene.inCall("work"), scene.inGate()]);
  const sealing = await scene.inAudit();
  const jobs = { plan, queued: await scene.queued(), setup, call, sealing, gate, approval, final, push };
  const tasks = await Promise.all(Object.values(jobs).map((job) => scene.show(job)));
  expect(tasks.map(({ phase, state }) => `${phase} ${state}`)).toEqual([
    "plan_check running",
    "work queued",
    "work running",
    "work running",
    "work running",
    "gate running",
    "lead_review waiting",
    "final_check running",
    "integrate waiting",
  ]);
  await scene.inSubmission();
  return jobs;
}

async function workersOf(job) {
  return (await stage.scene.show(job)).invocations.filter(({ kind }) => kind === "worker").length;
}

test.each([
  ["both replicas", "SIGKILL", ({ replicas }) => replicas, "kept"],
  ["both runners", "SIGKILL", ({ runners }) => runners, "lost"],
  ["PostgreSQL", "SIGKILL", ({ postgres }) => [postgres], "kept"],
  ["PostgreSQL", "SIGINT", ({ postgres }) => [postgres], "kept"],
  ["NATS", "SIGKILL", ({ nats }) => [nats], "kept"],
  ["the engine", "SIGKILL", ({ engine }) => [engine.daemon], "lost"],
  ["the engine", "SIGTERM", ({ engine }) => [engine.daemon], "lost"],
  ["everything", "SIGKILL", ({ parts }) => parts, "lost"],
])("%s, ended by %s in every phase", async (_, signal, partsOf, sandboxes) => {
  const { fleet, scene } = stage;
  const jobs = await fillEveryPhase();
  await stop(fleet, partsOf(fleet), signal, async () => {
    // So that each reply, and each next step, meets the outage.
    await scene.unblock();
    await sleep(3000);
  });
  await scene.playOut();
  expect(await workersOf(jobs.gate), "sealed work is not done again").toBe(1);
  expect(await workersOf(jobs.setup)).toBe(sandboxes === "kept" ? 1 : 2);
});

test("one replica finishes all that two had begun", async () => {
  const { fleet, scene } = stage;
  await fillEveryPhase();
  await stop(fleet, fleet.replicas.slice(1), "SIGKILL", () => scene.playOut());
  expect(scene.jobs.map(({ surprise }) => surprise).filter(Boolean)).toEqual([]);
});
