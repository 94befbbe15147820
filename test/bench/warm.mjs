// A warm task, in turn with sandcastle and with two bare containers, on the same repositories.
import { Installation } from "../../scripts/lib/installation.mjs";
import { bareContainer } from "./bare-container.mjs";
import { median } from "./median.mjs";
import { memoryMb } from "./memory.mjs";
import { installSandcastle, runSandcastle, VERSION } from "./sandcastle.mjs";
import { CHANGE, CONFIG, oneTask, sampleRepository, settled, startWarm, timed } from "./task.mjs";

/** The most that a task may take of each one's time, by the repository's files. */
const TARGETS = {
  100: { sandcastle: 0.6, bare: 2.5 },
  5000: { sandcastle: 0.35, bare: 3 },
  50000: { sandcastle: 0.1, bare: 5 },
};
/** Of the server's peak on the largest repository over that on the smallest. */
const MEMORY_TARGET = 1.25;
const WARM_UPS = 2;
/** It is slow on the largest repository, so there it joins only every third round. */
const peerJoins = (files, round) => round === -1 || (round >= 0 && (files < 50_000 || round % 3 === 0));

async function measure(files, rounds) {
  const installation = new Installation({ config: CONFIG });
  try {
    const { id: image } = await installation.json(["image"]);
    installSandcastle(image);
    const cwd = sampleRepository(installation, files);
    await startWarm(installation);
    const cold = await oneTask(installation, cwd);
    const [tasks, peers] = [[], []];
    for (let round = -WARM_UPS; round < rounds; round++) {
      await settled(installation);
      const [bare] = await timed(() => bareContainer(image).then(() => bareContainer(image)));
      const task = await oneTask(installation, cwd);
      if (round >= 0) tasks.push({ ...task, bare });
      if (!peerJoins(files, round)) continue;
      await settled(installation);
      const [ms, check] = await timed(() => runSandcastle(cwd, installation.env, CHANGE));
      check();
      if (round >= 0) peers.push(ms);
    }
    const { peak } = memoryMb(installation.server().pid);
    const unready = await withoutStandby(installation, cwd);
    const of = (name) => median(tasks.map((task) => task[name]));
    return {
      "run: start-up, snapshot and submit (ms)": of("start"),
      "run: work, seal and audit (ms)": of("work"),
      "run: gate (ms)": of("gate"),
      "approve (ms)": of("approve"),
      "apply (ms)": of("apply"),
      "from run to applied (ms)": of("total"),
      [`sandcastle ${VERSION} (ms)`]: median(peers),
      "two bare containers (ms)": of("bare"),
      sandcastle: of("total") / median(peers),
      bare: of("total") / of("bare"),
      "with no sandbox standing by (ms)": unready,
      "  of sandcastle's time": unready / median(peers),
      "  of two bare containers'": unready / of("bare"),
      "the first task on the repository (ms)": cold.total,
      "a CLI's peak memory (MB)": Math.max(...tasks.map(({ cliPeak }) => cliPeak)),
      "the server's peak memory (MB)": peak,
    };
  } finally {
    await installation.remove();
  }
}

async function withoutStandby(installation, cwd) {
  installation.configure({ ...CONFIG, runner: { standby_seconds: 0 } });
  const totals = [];
  for (let round = -WARM_UPS; round < 5; round++) {
    const { total } = await oneTask(installation, cwd);
    if (round >= 0) totals.push(total);
    await settled(installation, 0);
  }
  return median(totals);
}

/** Returns whether every figure meets its target. */
export async function measureWarm({ files = Object.keys(TARGETS), rounds }) {
  const [table, misses, peaks] = [{}, [], []];
  for (const count of files) {
    const figures = await measure(Number(count), rounds);
    peaks.push(figures["the server's peak memory (MB)"]);
    for (const [name, value] of Object.entries(figures)) {
      const isRatio = name in TARGETS[100];
      (table[isRatio ? `ratio to ${name}` : name] ??= {})[`${count} files`] = Number(value.toFixed(value < 20 ? 3 : 0));
      const target = TARGETS[count]?.[name];
      if (value > target) misses.push(`At ${count} files, the ratio to ${name} is above its target of ${target}.`);
    }
  }
  if (peaks.at(-1) / peaks[0] > MEMORY_TARGET) {
    misses.push(`The server's memory grows more than ${MEMORY_TARGET} times.`);
  }
  console.table(table);
  for (const miss of misses) console.error(miss);
  return misses.length === 0;
}
