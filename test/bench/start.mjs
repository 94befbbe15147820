// How long a command takes to start, in turn with a Node that does nothing.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLI, Installation } from "../../scripts/lib/installation.mjs";
import { median } from "./median.mjs";
import { CONFIG, oneTask, sampleRepository, settled } from "./task.mjs";

const TARGETS = { "--help": 2, list: 3 };
const [WARM_UPS, ROUNDS, TASKS] = [10, 41, 5];

/** Returns whether every figure meets its target. */
export async function measureStart() {
  const installation = new Installation({ config: CONFIG });
  try {
    const cwd = sampleRepository(installation, 3);
    for (let task = 0; task < TASKS; task++) await oneTask(installation, cwd);
    await settled(installation);
    const empty = join(installation.folder, "empty.cjs");
    writeFileSync(empty, "");
    const commands = [[empty], ...Object.keys(TARGETS).map((name) => [CLI, name])];
    const times = commands.map(() => []);
    for (let round = -WARM_UPS; round < ROUNDS; round++) {
      commands.forEach((args, index) => {
        const started = performance.now();
        const { status, stderr } = spawnSync(process.execPath, args, { env: installation.env });
        if (status !== 0) throw new Error(`${args.at(-1)} failed: ${stderr}`);
        if (round >= 0) times[index].push(performance.now() - started);
      });
    }
    const [bare, ...own] = times.map(median);
    const met = Object.entries(TARGETS).map(([name, target], index) => {
      const ratio = own[index] / bare;
      console.log(
        `${name}: ${own[index].toFixed(0)} ms, and a bare Node ${bare.toFixed(0)} ms: ${ratio.toFixed(2)} times (at most ${target}).`,
      );
      return ratio <= target;
    });
    return met.every(Boolean);
  } finally {
    await installation.remove();
  }
}
