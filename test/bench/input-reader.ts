// Takes in one input as the product does, in a process of its own, and prints what that cost. Linux only.
import { randomUUID } from "node:crypto";
import { cpSync, createReadStream, readFileSync, writeFileSync } from "node:fs";
import { readBatchFile } from "../../cli/batch/file.js";
import { sealAuthored } from "../../control-plane/evidence/authored.js";
import { parseCapture } from "../../control-plane/evidence/capture.js";
import { sealAndAudit } from "../../control-plane/evidence/sealing.js";
import { Repositories } from "../../control-plane/repos/repositories.js";
import { ServerConfig } from "../../proto/config.js";
import { Failure } from "../../proto/status.js";
import { cpuMs } from "./cpu.mjs";
import { memoryMb } from "./memory.mjs";

const MOST_RUNS = 5;
const ENOUGH_MS = 1000;

/** The real repositories on disk, over a database that drops what is written, since its start would drown the rest. */
function servicesIn(home) {
  const dropped = async () => [];
  const table = { createMany: dropped };
  const db = { $queryRaw: dropped, $executeRaw: dropped, blobChunk: table, pack: table, tree: table };
  return { config: ServerConfig.parse({}), repositories: new Repositories(db, home, "disk") };
}

/** Returns the work to be measured. A delta gets a copy of its repository, so that no run finds its objects stored. */
function prepare(services, { file, store, tree, authored, changes }) {
  if (!store) return () => readBatchFile(file);
  const { cache } = services.repositories;
  const repository = randomUUID();
  cpSync(store, cache.pathOf(repository), { recursive: true });
  cache.mark(repository, [tree, authored ?? tree]);
  const basis = {
    snapshot: { repository, tree },
    spec: { allowed_paths: ["src/**"], gates: [{ argv: ["npm", "test"], cwd: "." }] },
    policy: { protect: ["**/*.pem"] },
  };
  const capture = () => parseCapture(createReadStream(file), services.config.sandbox.delta_mb);
  return async () => {
    const { delta } = await (authored
      ? sealAuthored(services, basis, authored)
      : sealAndAudit(services, basis, await capture(), {}));
    if (delta.changes.length !== changes) throw new Error(`${delta.changes.length} of ${changes} changes were sealed.`);
  };
}

function usedMs() {
  const { children } = cpuMs(process.pid);
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 + children;
}

async function costOf(work) {
  globalThis.gc();
  // This makes the kernel forget the peak so far.
  writeFileSync("/proc/self/clear_refs", "5");
  const [mb, ms] = [memoryMb(process.pid).now, usedMs()];
  const refusal = await work().then(
    () => undefined,
    (error) => (error instanceof Failure ? error.message : Promise.reject(error)),
  );
  return { ms: usedMs() - ms, mb: Math.max(0, memoryMb(process.pid).peak - mb), refusal };
}

const { home, warmUp, input } = JSON.parse(readFileSync(0, "utf8"));
const services = servicesIn(home);
await prepare(services, warmUp)();
const runs = [];
while (runs.length < MOST_RUNS && runs.reduce((sum, { ms }) => sum + ms, 0) < ENOUGH_MS) {
  runs.push(await costOf(prepare(services, input)));
}
// Later runs reuse the first one's memory, and the first spends time on compiling.
console.log(JSON.stringify({ ...runs[0], ms: Math.min(...runs.map(({ ms }) => ms)) }));
