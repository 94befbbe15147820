// A full disk costs time, and none of a worker's attempts.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { fillDisk } from "./harness/faults.js";
import { until } from "./harness/scenes.js";
import { useFleet } from "./harness/suite.js";

const stage = useFleet({ replicas: 2, runners: 2, slots: 2 });

test("the runners' disk fills under a set-up, a worker and a gate, and nothing is claimed until there is room", async () => {
  const { fleet, scene } = stage;
  // Each waits for the disk to fill, since nothing can be written to tell it to go on.
  const wait = 'echo started; until [ -e /tmp/go ] || [ "$(stat -f -c %a /)" -lt 9 ]; do sleep 0.1; done';
  const write = `${wait}; head -c 5000000 /dev/zero >/tmp/large`;
  const jobs = await Promise.all([scene.inSetup(write), scene.inWork({ work: write }), scene.inGate({ gate: write })]);
  const states = () => Promise.all(jobs.map(async (job) => (await scene.show(job)).state));
  await fillDisk(fleet, "runners", async () => {
    await until(async () => !(await states()).includes("running"));
    // Longer than all the waits between retries, which would otherwise set each task aside.
    await sleep(25_000);
    expect(await states()).toEqual(["queued", "queued", "queued"]);
  });
});

test.each(["replicas", "stores"] as const)(
  "the %s' disk fills while tasks are sealed, reviewed and pushed",
  async (disk) => {
    const { fleet, scene } = stage;
    const [work] = await Promise.all([scene.inWork(), scene.inGate(), scene.inCall("final"), scene.awaitingApproval()]);
    await fillDisk(fleet, disk, async () => {
      await Promise.all([scene.unblock(), scene.release()]);
      for (const mode of ["lite", "max"] as const) scene.start({ mode });
      await sleep(30_000);
    });
    await scene.playOut();
    expect((await scene.show(work)).invocations.map(({ kind }) => kind)).toEqual(["worker", "verifier"]);
  },
);

test("a review waits for room if its replica has yet to cache the repository", async () => {
  const { fleet, scene } = stage;
  const job = await scene.awaitingApproval({ mode: "max" });
  for (const replica of fleet.replicas) {
    rmSync(join(replica.installation.home, "cache"), { recursive: true, force: true });
    replica.output = "";
  }
  await fillDisk(fleet, "replicas", async () => {
    await scene.unblock();
    await until(async () => job.surprise ?? fleet.replicas.some(({ output }) => output.includes("will be repeated")));
    expect(job.surprise).toBeUndefined();
    expect(await scene.show(job)).toMatchObject({ state: "running", phase: "final_check" });
  });
});
