// The quick part of the fault suite. It needs no root, so it gives no fault to the engine or to a disk.
import { expect, test } from "vitest";
import { storm } from "../faults/harness/storm.js";
import { useFleet } from "../faults/harness/suite.js";

const stage = useFleet({ replicas: 2, runners: 2, isolated: false });

test("every task ends once, and is charged what it cost, through a seeded series of faults", async () => {
  const { fleet, users } = stage;
  const only = [
    "kill a replica",
    "kill a runner",
    "kill PostgreSQL",
    "kill NATS",
    "delete the stream",
    "deliver twice",
  ];
  await storm(fleet, users, { seed: 1, tasks: 6, atOnce: 3, faultMs: [500, 1500], calmMs: [500, 1500], only });
  expect(users.jobs.filter(({ approved }) => approved).length).toBeGreaterThan(0);
});
