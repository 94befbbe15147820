// A three-file change with an instant worker, as whole CLI processes from `run` to applied.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { commitAll, git, writeFiles } from "../../scripts/lib/installation.mjs";

export const CHANGE = "for n in 0 1 2; do date +%s%N >> src/d0/f$n.txt; done";
export const CONFIG = { routes: { instant: { agent: "command", command: CHANGE } } };

export async function timed(work) {
  const started = performance.now();
  const result = await work();
  return [performance.now() - started, result];
}

/** Of 4 KB each, 50 to a folder. */
function sampleFiles(count) {
  const line = (n, at) => `${`file ${n}, line ${at}: ${Math.sin(n * 100 + at)}`.padEnd(40)}\n`;
  const content = (n) => Array.from({ length: 100 }, (_, at) => line(n, at)).join("");
  const files = Array.from({ length: count }, (_, n) => [`src/d${Math.floor(n / 50)}/f${n % 50}.txt`, content(n)]);
  return { ...Object.fromEntries(files), ".gitignore": ".sandcastle\nnode_modules\n" };
}

/** Packed, as a clone is, so that git starts no clean-up of its own during a round. */
export function sampleRepository(installation, count, more = {}) {
  const root = installation.repository({});
  git(root, "config", "gc.auto", "0");
  writeFiles(root, { ...sampleFiles(count), ...more });
  git(commitAll(root), "repack", "-adq", "--window=0");
  return root;
}

export async function oneTask(installation, cwd) {
  const peaks = [];
  const command = async (...args) => {
    const node = ["--require", join(import.meta.dirname, "report-memory.cjs")];
    const reply = await installation.json(args, { cwd, node });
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
  const [start, total] = [run - work - audit - gate, run + approve + apply];
  return { start, work: work + audit, gate, approve, apply, total, cliPeak: Math.max(...peaks) };
}

/** Waits until the runner's only containers are this many that stand by, and then for their processes to start. */
export async function settled(installation, standing = 2) {
  const standsBy = ({ Names, State }) => Names[0].includes("-standby-") && State === "running";
  for (const deadline = Date.now() + 60_000; ; await sleep(100)) {
    const containers = await installation.containers();
    if (containers.length === standing && containers.every(standsBy)) return sleep(500);
    if (Date.now() > deadline) throw new Error("the runner did not come to rest");
  }
}

/** Creating the database happens once per installation, and is left out of the figures. */
export async function startWarm(installation) {
  for (const command of ["list", "stop", "list"]) await installation.json([command]);
}
