// What must not grow: the server's memory with a worker's output, and a task's time with its environment.
import { Installation } from "../../scripts/lib/installation.mjs";
import { median } from "./median.mjs";
import { memoryMb } from "./memory.mjs";
import { CONFIG, oneTask, sampleRepository, settled, startWarm } from "./task.mjs";

const TARGET = { memory: 1.25, environment: 1.2 };
const [FILES, WARM_UPS] = [5000, 3];

/** 1,000 packages of 30 files, as an installer would leave them. */
const ENVIRONMENT = {
  ".countersign.yaml": "setup: node install.js",
  "package.json": "{}",
  "package-lock.json": "{}",
  "install.js": `for (let n = 0; n < 30000; n++) {
    require("fs").mkdirSync("node_modules/p" + (n % 1000), { recursive: true });
    require("fs").writeFileSync("node_modules/p" + (n % 1000) + "/" + n, require("crypto").randomBytes(10240));
  }`,
};

/** Returns whether the target is met. */
export async function measureOutput() {
  const printing = (mb) => ({ agent: "command", command: `yes 0123456789abcdef | head -c ${mb}000000; touch printed` });
  const installation = new Installation({ config: { routes: { quiet: printing(6), loud: printing(600) } } });
  try {
    await startWarm(installation);
    const cwd = installation.repository({ "a.txt": "a\n" });
    const peaks = [];
    for (const worker of ["quiet", "loud"]) {
      const { code, message } = await installation.json(["run", "Print", "--worker", worker, "--gate", "true"], {
        cwd,
      });
      if (code !== 0) throw new Error(message);
      peaks.push(memoryMb(installation.server().pid).peak);
    }
    const [quiet, loud] = peaks;
    console.log(
      `The server's peak memory: ${quiet.toFixed(0)} MB after a worker printed 6 MB, ${loud.toFixed(0)} MB after 600 MB: ${(loud / quiet).toFixed(2)} times (at most ${TARGET.memory}).`,
    );
    return loud / quiet <= TARGET.memory;
  } finally {
    await installation.remove();
  }
}

/** Two repositories that differ only in their set-up take turns, so neither finds a sandbox standing by. */
export async function measureEnvironment({ rounds }) {
  const installation = new Installation({ config: { ...CONFIG, runner: { standby_seconds: 0 } } });
  try {
    const repositories = [{}, ENVIRONMENT].map((more) => sampleRepository(installation, FILES, more));
    await startWarm(installation);
    const totals = [[], []];
    for (let round = -WARM_UPS; round < rounds; round++) {
      for (const which of round % 2 ? [0, 1] : [1, 0]) {
        await settled(installation, 0);
        const { total } = await oneTask(installation, repositories[which]);
        if (round >= 0) totals[which].push(total);
      }
    }
    const sizes = (await installation.layers()).map(({ Size }) => Size);
    if (Math.max(...sizes) - Math.min(...sizes) < 300e6) throw new Error("the environment is under 300 MB");
    const [plain, installed] = totals.map(median);
    console.log(
      `A task at ${FILES} files: ${plain.toFixed(0)} ms, and ${installed.toFixed(0)} ms with a 300 MB environment: ${(installed / plain).toFixed(2)} times (at most ${TARGET.environment}).`,
    );
    return installed / plain <= TARGET.environment;
  } finally {
    await installation.remove();
  }
}
