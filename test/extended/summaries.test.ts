// The reports' summaries against a direct computation, over random histories that keep changing.
import { afterAll, beforeAll, expect, test } from "vitest";
import { appendToLedger } from "../../control-plane/ledger/ledger.js";
import { connectDatabase } from "../../control-plane/prisma/database.js";
import { catchUp } from "../../control-plane/reports/summaries.js";
import { readSums } from "../../control-plane/reports/sums.js";
import { Grouping } from "../../proto/report.js";
import { directSums } from "../support/direct-sums.js";
import { startPostgres } from "../support/servers.js";

let seed = 8;
const below = (n) => Math.floor(((seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647) * n);
const pick = (...options) => options[below(options.length)];
const ROUTES = [{ name: "a", model: "x" }, { name: "b", model: "x" }, { name: "c", model: "y" }, { name: "d" }];
const START = Date.parse("2030-03-01");
const iso = (ms) => new Date(ms).toISOString();

let postgres, replicas, db;
const tasks = [];

/** One more step of a task, which may undo its approval, change its route and move it to another day. */
async function step(task) {
  const { id, document } = task;
  const later = () => iso((task.now += 1 + below(3 * 3600_000)));
  const kind = pick("worker", "worker", "verifier", "review");
  if (kind === "worker" && document.route) document.route = pick(...ROUTES);
  const invocationId = `${id}-${++task.steps}`;
  if (kind !== "review") {
    const route = kind === "worker" ? pick(JSON.stringify(document.route), JSON.stringify(document.route), null) : null;
    const data = { id: invocationId, taskId: id, kind, route, state: "finished", manifest: "", queuedAt: later() };
    await db.invocation.createMany({ data });
    const [phase, outcome] = kind === "worker" ? [pick("work", "audit"), "failed"] : ["gate", pick("passed", "failed")];
    document.phases.push({ phase, outcome, ended_at: later() });
  }
  const calls = Array.from({ length: kind === "verifier" ? 0 : below(4) }, () => callOf(id, invocationId, later()));
  await db.modelCall.createMany({ data: calls });
  document.status = pick("ok", "ok", "cancelled", "gate_failed");
  document.phase_started_at = later();
  document.approval = pick(null, { at: iso(task.now) });
  const data = { document: JSON.stringify(document), state: pick("ended", "ended", "waiting") };
  await db.task.updateMany({ where: { id }, data });
  await record(id);
}

function callOf(taskId, invocationId, startedAt) {
  const estimated = below(8) === 0;
  const cached = { cacheReadTokens: below(9000), cacheWrite5mTokens: below(99), cacheWrite1hTokens: below(9) };
  return {
    ...{ taskId, invocationId, startedAt, estimated, provider: "p", requestedModel: "m", priceTable: "" },
    ...pick({ outcome: "ok" }, { outcome: "ok" }, { outcome: "provider_error", httpStatus: pick(429, 500) }),
    ...(!estimated && { inputTokens: below(20_000), outputTokens: pick(0, 7, 900), ...cached }),
    costMicroUsd: below(20) === 0 ? null : below(1e6),
    settledAt: iso(Date.parse(startedAt) + 1 + below(60_000)),
  };
}

const record = (id) => db.$transaction((tx) => appendToLedger(tx, id, [{ type: "phase", data: {} }]));

async function start() {
  const parent = pick(
    undefined,
    undefined,
    tasks.findLast(({ document }) => document.fanout),
  );
  const part = Boolean(parent) && parent.document.fanout.strategy !== "separate";
  const [repo, userName] = [parent?.repo ?? pick("web", "api", "docs"), pick("developer", "ci")];
  const document = {
    route: pick(...ROUTES, undefined),
    reviewer: pick({ route: "top", model: "z" }, undefined),
    ...pick({}, {}, {}, {}, {}, { purpose: "bench" }, { kind: { output: "answer" } }),
    fanout: parent ? undefined : pick(undefined, { strategy: pick("batch", "best_of", "separate") }),
    parent: parent && { name: `attempt-${1 + below(2)}`, bounds: part ? {} : undefined },
    ...{ created_by: { name: userName }, repository_name: `/src/${repo}`, phases: [] },
  };
  const task = { id: `t${tasks.length}`, repo, document, steps: 0, now: START + below(86_400_000) };
  const row = { id: task.id, repositoryId: "r", repo, userName, part, above: parent ? [parent.id] : [] };
  const times = { createdAt: iso(task.now), updatedAt: "2031-01-01T00:00:00Z" };
  await db.task.createMany({ data: { ...row, ...times, state: "queued", document: "{}", instructions: "" } });
  tasks.push(task);
  await step(task);
}

/** Medians may differ by `error`, as a share. All else is equal. */
async function compare(query, repositories?, error = 1e-9) {
  const direct = await directSums(db, query, repositories);
  const { rows, total } = await readSums(db, query, repositories);
  const named = [direct.bills, direct.work, direct.outcomes].flatMap((list) => list ?? []).map(({ name }) => name);
  expect(new Set([...rows.keys(), null])).toEqual(new Set(named));
  for (const [name, tally] of [...rows, [null, total]]) {
    for (const [list, sums, times] of [
      [direct.bills, tally.bill, tally.callTimes],
      [direct.work, tally.work],
      [direct.outcomes, tally.outcomes, tally.taskTimes],
    ]) {
      const { seconds = null, ...expected } = list?.find((row) => row.name === name) ?? {};
      expect({ name, ...sums }).toMatchObject(expected);
      if (!("name" in expected)) expect(Object.values(sums).filter(Boolean)).toEqual([]);
      if (seconds === null) expect(times?.medianSeconds() ?? null).toBeNull();
      else expect(Math.abs(times.medianSeconds() / seconds - 1)).toBeLessThanOrEqual(error);
    }
    if (name === null) continue;
    const sums = ({ first, calls, mean }) => [first, calls, ...Object.values(mean).map((n) => Math.round(n * calls))];
    const bands = (direct.bands ?? []).filter((band) => band.name === name);
    expect(tally.bands().map(sums).sort()).toEqual(bands.map(sums).sort());
  }
}

const ALL = { since: "2030-03-01", until: "2030-03-31" };
const compareAll = async (error?) => {
  for (const by of Grouping.options) {
    await compare({ by, ...ALL }, undefined, error);
    await compare({ by, since: "2030-03-02", until: "2030-03-02" }, ["web", "docs"], error);
  }
};

beforeAll(async () => {
  postgres = await startPostgres();
  const connectionString = postgres.url;
  replicas = [await connectDatabase({ connectionString }), await connectDatabase({ connectionString })];
  ({ db } = replicas[0]);
  await db.$executeRaw`ALTER SYSTEM SET jit = off`;
  await db.$executeRaw`SELECT pg_reload_conf()`;
  await db.repository.create({ data: { id: "r", key: "k", name: "n" } });
});
afterAll(async () => {
  for (const replica of replicas ?? []) await replica.close();
  await postgres?.stop();
});

test("equal a direct computation while two replicas keep them and tasks change", async () => {
  for (let round = 0; round < 3; round++) {
    const keeping = [];
    for (let n = 0; n < 40; n++) {
      await (n % 3 ? step(pick(...tasks)) : start());
      if (n % 8 === 0) keeping.push(...replicas.map((replica) => catchUp(replica.db)));
    }
    await Promise.all(keeping);
    await compareAll();
  }
});

test("count a call in flight at its reservation, and then at what it settled for", async () => {
  const cost = async () => (await readSums(db, { by: "day", ...ALL })).total.bill.cost;
  const before = await cost();
  const open = { outcome: "open", costMicroUsd: 5000, heldUntil: new Date(), settledAt: null };
  const { id } = await db.modelCall.create({ data: { ...callOf("t0", "t0-1", iso(START)), ...open } });
  expect(await cost()).toBe(before + 5000);
  await db.modelCall.update({ where: { id }, data: { outcome: "cut", costMicroUsd: 70, heldUntil: null } });
  await record("t0");
  expect(await cost()).toBe(before + 70);
});

test("keep the medians of large sets within 4.5%, also after calls are taken away", async () => {
  const data = Array.from({ length: 1500 }, () => callOf(pick("t1", "t2"), "review", iso(START + below(2e8))));
  await db.modelCall.createMany({ data });
  await Promise.all(["t1", "t2"].map(record));
  await catchUp(db);
  await db.modelCall.updateMany({ where: { taskId: "t1" }, data: { outcome: "cut" } });
  await record("t1");
  await compareAll(0.045);
  const tallies = (await db.reportTally.findMany()).map(({ document }) => JSON.parse(document).call_times);
  expect(tallies.some(({ rounded }) => rounded)).toBe(true);
  expect(tallies.flatMap(({ counts }) => counts).filter((count) => count < 1)).toEqual([]);
});
