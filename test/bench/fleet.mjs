// What one control plane and one runner can carry, on real PostgreSQL and NATS.
// Alone: node test/bench/fleet.mjs [rate] [claims] [runner]
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Installation } from "../../scripts/lib/installation.mjs";
import { load } from "../../scripts/lib/load.mjs";
import { bareContainer, countExecs, withBareExec } from "./bare-container.mjs";
import { cpuMs, machineCpuMs } from "./cpu.mjs";
import { median } from "./median.mjs";
import { startTeamServer } from "./team-server.mjs";

const TARGET = { perSecond: 50, claimRatio: 2, runnerRatio: 0.5 };
const SLOTS = 4;
const CONFIG = { routes: { instant: { agent: "command", command: "date +%s%N >>a.txt" } } };

const { end, printed } = await load("test/support/servers.ts");
const { captureRequest } = await load("test/support/requests.ts");
const { connectRunner, runInstantly, submitter } = await load("test/bench/instant-runner.ts");

async function inParallel(width, count, work) {
  let started = 0;
  const loop = async () => {
    while (started++ < count) await work();
  };
  await Promise.all(Array.from({ length: width }, loop));
}

async function deploy(cleanUps) {
  const { postgres, nats, installation, server, owner, url } = await startTeamServer(CONFIG, cleanUps);
  const { token } = await installation.json(["admin", "token", "create", "bench", "--kind", "runner"]);
  const cwd = installation.repository({ "a.txt": "a\n" });
  const request = await captureRequest(installation, { cwd, url, token: owner }, ["Change a", "--gate", "true"]);
  const plane = await connectRunner({ natsUrl: nats.url, url, token });
  const db = new pg.Client(postgres.url);
  await db.connect();
  cleanUps.push(() => Promise.all([plane.bus.close(), db.end()]));

  return {
    plane,
    db,
    runnerEnv: { COUNTERSIGN_URL: url, COUNTERSIGN_NATS_URL: nats.url, COUNTERSIGN_TOKEN: token },
    submit: submitter({ url, token: owner }, request),
    cpu: () => {
      const [own, database] = [cpuMs(server.pid), cpuMs(postgres.pid)];
      return { server: own.own, git: own.children, PostgreSQL: database.own + database.children };
    },
    async untilGated(count) {
      for (;;) {
        const { rows } = await db.query("SELECT state, count(*)::int FROM task GROUP BY 1");
        if (rows.some(({ state }) => state === "ended")) throw new Error("a task failed");
        if (rows.some((row) => row.state === "waiting" && row.count === count)) return;
        await sleep(100);
      }
    },
  };
}

const perInvocation = (before, after, count) =>
  Object.entries(after)
    .map(([name, ms]) => `${name} ${((ms - before[name]) / count).toFixed(1)} ms`)
    .join(", ");

/** Whole tasks, from submission to green gates, with at most 32 under way. */
async function rate(cleanUps) {
  const [warmUp, tasks] = [300, 1000];
  const team = await deploy(cleanUps);
  const stop = new AbortController();
  const waiting = [];
  const onDone = (kind) => kind === "verifier" && waiting.shift()();
  const running = runInstantly(team.plane, { slots: 32, stopping: stop.signal, onDone });
  const oneTask = () => Promise.all([new Promise((resolve) => waiting.push(resolve)), team.submit()]);
  await inParallel(32, warmUp, oneTask);
  await team.db.query("ANALYZE");

  const cpu = () => ({ ...team.cpu(), "this script": cpuMs(process.pid).own });
  const [before, started] = [cpu(), performance.now()];
  await inParallel(32, tasks, oneTask);
  const perSecond = (2 * tasks * 1000) / (performance.now() - started);
  console.log(`With instant sandboxes: ${perSecond.toFixed(1)} invocations a second (at least ${TARGET.perSecond}).`);
  console.log(`  Processor time for each: ${perInvocation(before, cpu(), 2 * tasks)}.`);
  await team.untilGated(warmUp + tasks);
  stop.abort();
  await running;
  return perSecond >= TARGET.perSecond;
}

/** Copies the one queued task, for 20 users. */
async function fillQueue(db, count) {
  await db.query(`
    CREATE TEMP TABLE copies AS SELECT n, left(md5(n::text), 12) AS id, '"user' || n % 20 || '"' AS who
    FROM generate_series(2, ${count}) n`);
  for (const [table, key] of Object.entries({ task: "id", invocation: "task_id" })) {
    const { rows } = await db.query(
      "SELECT string_agg(quote_ident(column_name), ',') AS names FROM information_schema.columns WHERE table_name = $1 AND is_generated = 'NEVER'",
      [table],
    );
    await db.query(`
      INSERT INTO ${table} (${rows[0].names})
      SELECT ${rows[0].names} FROM (
        SELECT copy.* FROM ${table} first, copies, json_populate_record(NULL::${table}, replace(replace(replace(
          to_json(first)::text, first.${key}, copies.id), '"owner"', who), '\\"owner\\"', replace(who, '"', '\\"'))::json) copy) made`);
  }
  await db.query("VACUUM ANALYZE");
}

/** Two servers take turns. Each claim is handed back, so that the queues keep their lengths. */
async function claims(cleanUps) {
  const sizes = [100, 10_000];
  const teams = [];
  for (const size of sizes) {
    const team = await deploy(cleanUps);
    await team.submit();
    await fillQueue(team.db, size);
    teams.push(team);
  }
  const [holder, never] = [{ instance: "bench", boot: "first" }, new AbortController().signal];
  const times = [[], []];
  for (let round = -50; round < 300; round++) {
    for (const which of round % 2 ? [0, 1] : [1, 0]) {
      const { plane } = teams[which];
      const started = performance.now();
      const { type } = await plane.ask({ type: "claim", lease: randomUUID(), ...holder }, never);
      if (round >= 0) times[which].push(performance.now() - started);
      if (type !== "claimed") throw new Error("a claim got nothing");
      await plane.ask({ type: "goodbye", ...holder }, never);
    }
  }
  const [short, long] = times.map(median);
  console.log(
    `A claim: ${short.toFixed(1)} ms with 100 queued, ${long.toFixed(1)} ms with 10,000: ${(long / short).toFixed(2)} times (at most ${TARGET.claimRatio}).`,
  );
  return long / short <= TARGET.claimRatio;
}

/** Rounds of tasks on a real runner take turns with as many bare containers as the tasks have invocations. */
async function runner(cleanUps) {
  const tasks = 24;
  const team = await deploy(cleanUps);
  const installation = new Installation({ env: team.runnerEnv, config: { runner: { standby_seconds: 0 } } });
  const child = installation.spawn(["runner", "--slots", String(SLOTS)]);
  cleanUps.push(() => end(child).then(() => installation.remove()));
  await printed(child, /Ready/);
  const { id: image } = await installation.json(["image"]);

  const cpu = () => ({ machine: machineCpuMs(), ...team.cpu(), runner: cpuMs(child.pid).own });
  async function timed(work) {
    const [before, started] = [cpu(), performance.now()];
    await work();
    while ((await installation.containers()).length > 0) await sleep(100);
    return {
      perSecond: (2 * tasks * 1000) / (performance.now() - started),
      cpu: perInvocation(before, cpu(), 2 * tasks),
    };
  }
  const rounds = [];
  for (let round = 1; round <= 4; round++) {
    const bare = await timed(() => inParallel(SLOTS, 2 * tasks, () => bareContainer(image)));
    const work = () => inParallel(1, tasks, team.submit).then(() => team.untilGated(round * tasks));
    const real = await countExecs(installation.runnerLabel(), () => timed(work));
    if (round > 1) rounds.push({ bare, real, ratio: real.perSecond / bare.perSecond });
  }
  const { bare, real, ratio } = rounds.sort((a, b) => a.ratio - b.ratio)[1];
  console.log(
    `A runner: ${real.perSecond.toFixed(2)} invocations a second, and ${bare.perSecond.toFixed(2)} bare containers: ${ratio.toFixed(2)} (at least ${TARGET.runnerRatio}).`,
  );
  console.log(`  Processor time for an invocation: ${real.cpu}.\n  For a bare container: ${bare.cpu}.`);
  const exec = await withBareExec(image, (run) => timed(() => inParallel(SLOTS, 2 * tasks, run)));
  console.log(`  An invocation makes ${(real.execs / (2 * tasks)).toFixed(1)} execs. For a bare one: ${exec.cpu}.`);
  return ratio >= TARGET.runnerRatio;
}

const PARTS = { rate, claims, runner };

/** Returns whether every figure meets its target. */
export async function measureFleet(names = Object.keys(PARTS)) {
  let met = true;
  for (const name of names) {
    const cleanUps = [];
    try {
      met = (await PARTS[name](cleanUps)) && met;
    } finally {
      for (const cleanUp of cleanUps.reverse()) await cleanUp();
    }
  }
  return met;
}

if (process.argv[1] === import.meta.filename) {
  process.exitCode = (await measureFleet(process.argv[2] && process.argv.slice(2))) ? 0 : 1;
}
