// Workers that take more than they may, on a runner that they share with well-behaved ones.
// Each stops by itself a little above its limit, so that a limit that is broken fails a test and harms no machine.
import { expect, test } from "vitest";
import { useFleet } from "./harness/suite.js";

const sandbox = { memory_mb: 192, cpus: 0.5, processes: 64, disk_mb: 32, output_mb: 8 };
const stage = useFleet({ replicas: 1, runners: 1, slots: 3, config: { sandbox } });

const PERSISTENT_FORKS = `
  for (1 .. 600) {
    while ($children < 96 && defined($child = fork)) { $child ? $children++ : (sleep 60, exit) }
    select undef, undef, undef, 0.1;
  }`;
const KEPT = [{ path: "kept.txt" }];

test.each([
  ["forks", "sandbox.processes", "for n in $(seq 96); do sleep 60 >/dev/null 2>&1 & done", KEPT],
  // It leaves no room for the process that would capture its work.
  ["forks, and goes on when it is refused", "sandbox.processes", `perl -e '${PERSISTENT_FORKS}'`, expect.any(Array)],
  ["allocates", "sandbox.memory_mb", `node -e 'Array.from({ length: 28 }, () => Buffer.alloc(1e7, 1))'`, KEPT],
  ["prints", "sandbox.output_mb", "yes | head -c 12000000", KEPT],
  ["writes one file", "sandbox.disk_mb", "head -c 48000000 /dev/zero >/tmp/one", KEPT],
  [
    "writes many files",
    "sandbox.disk_mb",
    "for n in $(seq 48); do head -c 1000000 /dev/zero >/tmp/$n; done; sleep 60",
    KEPT,
  ],
])("a worker that %s is stopped by %s, and its neighbours finish", async (_, limit, source, kept) => {
  const { scene } = stage;
  const neighbours = await Promise.all([scene.inWork(), scene.inGate()]);
  const runaway = scene.start({ fate: "stopped", work: `echo kept >kept.txt; ${source}` });
  await runaway.done;
  const { message, status, files, invocations } = await scene.show(runaway);
  expect(message).toContain(limit);
  expect({ status, files, invocations }).toMatchObject({
    status: "sandbox_unavailable",
    files: kept,
    invocations: [{ kind: "worker" }],
  });
  await scene.playOut();
  for (const job of neighbours) expect((await scene.show(job)).invocations).toHaveLength(2);
});
