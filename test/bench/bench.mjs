// A warm 3-file change with an instant worker, from `run` to applied, beside two bare containers in the same run.
import { cpus } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import Docker from "dockerode";
import { commitAll, git, Installation } from "../../scripts/lib/installation.mjs";
import { bareContainer } from "./bare-container.mjs";
import { median } from "./median.mjs";
import { memoryMb } from "./memory.mjs";

const { values } = parseArgs({
  options: { files: { type: "string", default: "100,5000" }, rounds: { type: "string", default: "9" } },
});
const TARGET = { files: 5000, ratio: 6, memoryRatio: 1.25, environmentRatio: 1.2 };
const WARM_UPS = 2;
const CHANGE = "for n in 0 1 2; do date +%s%N >> src/d0/f$n.txt; done";

/** 1,000 packages of 30 files, as an installer would leave them. */
const ENVIRONMENT = {
  ".countersign.yaml": "setup: node install.js",
  ".gitignore": "node_modules",
  "package.json": "{}",
  "package-lock.json": "{}",
  "install.js": `for (let n = 0; n < 30000; n++) {
    require("fs").mkdirSync("node_modules/p" + (n % 1000), { recursive: true });
    require("fs").writeFileSync("node_modules/p" + (n % 1000) + "/" + n, require("crypto").randomBytes(10240));
  }`,
};
const docker = new Docker();

async function timed(work) {
  const started = performance.now();
  const result = await work();
  return [performance.now() - started, result];
}

function sampleFiles(count) {
  const content = (n) =>
    Array.from({ length: 100 }, (_, line) => `file ${n}, line ${line}: ${Math.sin(n * 100 + line)}`.padEnd(40)).join(
      "\n",
    ) + "\n";
  return Object.fromEntries(
    Array.from({ length: count }, (_, n) => [`src/d${Math.floor(n / 50)}/f${n % 50}.txt`, content(n)]),
  );
}

async function oneTask(installation, cwd) {
  const peaks = [];
  const command = async (...args) => {
    const reply = await installation.json(args, {
      cwd,
      node: ["--require", join(import.meta.dirname, "report-memory.cjs")],
    });
    if (reply.code !== 0) throw new Error(`${args[0]} failed: ${reply.message}`);
    peaks.push(Number(/peak-kb (\d+)/.exec(reply.stderr)[1]) / 1024);
    return reply;
  };
  const [run, { id, binding }] = await timed(() =>
    command("run", "Change three files", "--allow", "src/**", "--gate", "true"),
  );
  const [approve] = await timed(() => command("approve", id, "--binding", binding));
  const [apply, { phases }] = await timed(() => command("apply", id));
  if (git(cwd, "status", "--porcelain").split("\n").length !== 3) throw new Error("the change did not land");
  // As in real use, the next task starts from a new commit.
  commitAll(cwd);

  const [work, audit, gate] = ["work", "audit", "gate"].map((name) => {
    const { started_at, ended_at } = phases.find(({ phase }) => phase === name);
    return Date.parse(ended_at) - Date.parse(started_at);
  });
  return {
    start: run - work - audit - gate,
    work: work + audit,
    gate,
    approve,
    apply,
    total: run + approve + apply,
    cliPeak: Math.max(...peaks),
  };
}

async function settled(installation) {
  while ((await installation.containers()).length > 0) await new Promise((resolve) => setTimeout(resolve, 50));
}

/** Creating the database happens once per installation, and is left out of the figures. */
async function startWarm(installation) {
  for (const command of ["list", "stop", "list"]) await installation.json([command]);
}

async function memoryUnderOutput() {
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
    return peaks;
  } finally {
    await installation.remove();
  }
}

/** Two repositories that differ only in their set-up take turns. */
async function environmentCost() {
  const installation = new Installation({ config: { routes: { instant: { agent: "command", command: CHANGE } } } });
  try {
    const files = sampleFiles(TARGET.files);
    const repositories = [files, { ...files, ...ENVIRONMENT }].map((each) => installation.repository(each));
    await startWarm(installation);
    const totals = [[], []];
    for (let round = -WARM_UPS - 1; round < Number(values.rounds); round++) {
      for (const which of round % 2 ? [0, 1] : [1, 0]) {
        await settled(installation);
        const { total } = await oneTask(installation, repositories[which]);
        if (round >= 0) totals[which].push(total);
      }
    }
    const sizes = (await installation.layers()).map(({ Size }) => Size);
    if (Math.max(...sizes) - Math.min(...sizes) < 300e6) throw new Error("the environment is under 300 MB");
    return totals.map(median);
  } finally {
    await installation.remove();
  }
}

async function measure(count) {
  const installation = new Installation({ config: { routes: { instant: { agent: "command", command: CHANGE } } } });
  try {
    const { id: image } = await installation.json(["image"]);
    const cwd = installation.repository(sampleFiles(count));
    await startWarm(installation);
    const cold = await oneTask(installation, cwd);
    const rounds = [];
    for (let round = -WARM_UPS; round < Number(values.rounds); round++) {
      await settled(installation);
      const [bare] = await timed(() => bareContainer(image).then(() => bareContainer(image)));
      const task = await oneTask(installation, cwd);
      if (round >= 0) rounds.push({ ...task, bare });
    }
    const of = (name) => median(rounds.map((round) => round[name]));
    const server = memoryMb(installation.server().pid);
    return {
      "run: start-up, snapshot, submit (ms)": of("start"),
      "run: work, seal and audit (ms)": of("work"),
      "run: gate (ms)": of("gate"),
      "approve (ms)": of("approve"),
      "apply (ms)": of("apply"),
      "run to applied (ms)": of("total"),
      "two bare containers (ms)": of("bare"),
      ratio: of("total") / of("bare"),
      "first task on the repository (ms)": cold.total,
      "CLI peak memory (MB)": Math.max(...rounds.map(({ cliPeak }) => cliPeak)),
      "server peak memory (MB)": server.peak,
      "server memory at the end (MB)": server.now,
    };
  } finally {
    await installation.remove();
  }
}

console.log(
  `${cpus().length} × ${cpus()[0].model}, Node ${process.version}, Docker ${(await docker.version()).Version}; medians of ${values.rounds}`,
);
const table = {};
let missed = false;
for (const count of values.files.split(",").map(Number)) {
  const figures = await measure(count);
  for (const [name, value] of Object.entries(figures)) {
    (table[name] ??= {})[`${count} files`] = Number(value.toFixed(name === "ratio" ? 2 : 0));
  }
  missed ||= count === TARGET.files && figures.ratio > TARGET.ratio;
}
console.table(table);
const [quiet, loud] = await memoryUnderOutput();
console.log(
  `Server peak memory: ${quiet.toFixed(0)} MB after a worker printed 6 MB, ${loud.toFixed(0)} MB after 600 MB; ratio ${(loud / quiet).toFixed(2)}`,
);
const [plain, installed] = await environmentCost();
console.log(
  `A warm task at ${TARGET.files} files: ${plain.toFixed(0)} ms, and ${installed.toFixed(0)} ms with a 300 MB environment; ratio ${(installed / plain).toFixed(2)}`,
);
const slowed = installed / plain > TARGET.environmentRatio;
if (slowed) console.error(`The environment's ratio is above its target of ${TARGET.environmentRatio}.`);
if (missed) console.error(`At ${TARGET.files} files the ratio is above its target of ${TARGET.ratio}.`);
const grew = loud / quiet > TARGET.memoryRatio;
if (grew) console.error(`The memory ratio is above its target of ${TARGET.memoryRatio}.`);
process.exitCode = missed || grew || slowed ? 1 : 0;
await import("./audit.mjs");
if (!(await (await import("./gateway.mjs")).measureGateway())) process.exitCode = 1;
await (await import("./agents.mjs")).measureAgents();
await (await import("./mcp.mjs")).measureMcp();
await (await import("./batch.mjs")).measureBatch();
if (!(await (await import("./scale.mjs")).measureScale())) process.exitCode = 1;
await (await import("./console.mjs")).measureConsole();
if (!(await (await import("./fleet.mjs")).measureFleet())) process.exitCode = 1;
