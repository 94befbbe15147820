import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { compare } from "../../cli/reports/compare.js";
import { renderCsv } from "../../cli/reports/csv.js";
import { periodOf } from "../../cli/reports/period.js";
import { renderReport, summarise } from "../../cli/reports/render-report.js";
import { CHECK, readSuiteTask, suiteNames } from "../../cli/reports/suite.js";
import { outcomeOf } from "../../cli/reports/trial.js";
import { appendToLedger } from "../../control-plane/ledger/ledger.js";
import { connectDatabase } from "../../control-plane/prisma/database.js";
import { openEmbeddedDatabase } from "../../control-plane/prisma/embedded.js";
import { writeReport } from "../../control-plane/reports/report.js";
import { shortName } from "../../proto/access.js";
import { ServerConfig } from "../../proto/config.js";
import { Grouping } from "../../proto/report.js";
import { writeFiles } from "../../scripts/lib/installation.mjs";
import { startPostgres } from "../support/servers.js";

const folder = mkdtempSync(join(tmpdir(), "countersign-report-"));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const ROUTES = {
  cheap: { provider: "own", model: "small", rung: "grunt" },
  mid: { provider: "own", model: "medium", rung: "workhorse" },
  top: { provider: "own", model: "large", rung: "orchestrator" },
  local: { provider: "own", model: "unheard-of" },
  tiered: { provider: "google", model: "gemini-2.5-pro" },
};
const config = ServerConfig.parse({
  providers: {
    own: { protocol: "openai", base_url: "http://127.0.0.1:1", prices: { large: { input: 10, output: 50 } } },
    google: { protocol: "gemini", base_url: "http://127.0.0.1:1" },
  },
  routes: ROUTES,
});

/** An attempt of 100,000 tokens in and 10,000 out, which is $1.50 on `top`. */
const work = (route, at, usd, more = {}) => ({ route, at, usd, input: 100_000, output: 10_000, ...more });
const review = (at, usd) => ({ review: true, at, usd, input: 5000, output: 500 });
const gates = (at, outcome) => ({ at, outcome });
const NO_USAGE = { input: 0, output: 0 };

// Times are in March 2030, as "DAY HH:MM". Each call takes two seconds.
const TASKS = [
  { user: "ana", steps: [work("cheap", "01 10:00", 0.1), gates("01 10:01", "passed")], accepted: "01 10:30" },
  // Two red attempts, a step up after midnight, and both reviews.
  {
    user: "ben",
    repository: "/home/ben/api",
    steps: [
      review("01 23:50", 0.2),
      ...[work("cheap", "01 23:51", 0.1), gates("01 23:52", "failed")],
      ...[work("cheap", "01 23:59", 0.1), gates("02 00:00", "failed")],
      ...[work("mid", "02 00:01", 0.5), gates("02 00:10", "passed")],
      review("02 09:00", 0.3),
    ],
    accepted: "02 09:00",
  },
  { user: "ana", steps: [work("cheap", "02 11:00", 0.1), gates("02 11:01", "failed")], status: "gate_failed" },
  // A rate limit, our own refusal during the pause, and a fall through. It waits for its lead.
  {
    user: "ana",
    steps: [
      work("cheap", "02 12:00", 0, { ...NO_USAGE, call: "provider_error", httpStatus: 429 }),
      work("cheap", "02 12:01", 0, { ...NO_USAGE, call: "refused", httpStatus: 429 }),
      ...[work("mid", "02 12:02", 0.5), gates("02 12:03", "passed")],
    ],
    state: "waiting",
  },
  { user: "ana", purpose: "bench", steps: [work("mid", "02 13:00", 0.7), gates("02 13:01", "passed")] },
  { user: "ben", purpose: "canary", steps: [work("cheap", "02 14:00", 0.01)], status: "needs_context" },
  // The lead's own change.
  { user: "ben", steps: [gates("02 15:00", "passed"), review("02 15:01", 0.4)], accepted: "02 15:01" },

  { user: "ana", steps: [work("local", "10 10:00", null), gates("10 10:01", "passed")], accepted: "10 10:02" },
  {
    user: "ben",
    steps: [
      work("cheap", "10 11:00", 2, { call: "cut", input: null }),
      work("cheap", "10 11:01", 0.1),
      gates("10 11:02", "passed"),
    ],
    accepted: "10 11:03",
  },
  // The review costs more than the cheap worker saves.
  {
    user: "ana",
    repository: '=HYPERLINK("x"),\u001b[2J',
    steps: [work("cheap", "20 10:00", 0.1), gates("20 10:01", "passed"), review("20 10:02", 1.6)],
    accepted: "20 10:02",
  },
  {
    user: "ana",
    steps: [
      work("cheap", "25 10:00", 1, { input: 200_000 }),
      gates("25 10:01", "failed"),
      work("cheap", "25 10:02", 2, { input: 200_001 }),
    ],
    state: "running",
  },
];

const time = (at) => `2030-03-${at.replace(" ", "T")}:00.000Z`;

const record = (db, id) => db.$transaction((tx) => appendToLedger(tx, id, [{ type: "submitted", data: {} }]));

async function store(
  db,
  id,
  { user, repository = "/home/ana/web", steps, accepted, purpose, status = "ok", state = "ended" },
) {
  const routeOf = (name) => name && { name, ...ROUTES[name] };
  const document = JSON.stringify({
    route: routeOf(steps.findLast(({ route }) => route)?.route),
    reviewer: { route: "top", model: "large" },
    created_by: { kind: "user", name: user },
    repository_name: repository,
    purpose,
    status,
    // Neither is valid in jsonb, and the third only looks like the first.
    message: "\0 \ud800 \\u0000",
    approval: accepted ? { at: time(accepted) } : null,
    phase_started_at: time(steps.at(-1).at),
    phases: steps
      .filter(({ outcome }) => outcome)
      .map(({ outcome, at }) => ({ phase: "gate", outcome, ended_at: time(at) })),
  });
  const times = { createdAt: time(steps[0].at), updatedAt: time(accepted ?? steps.at(-1).at) };
  const names = { repositoryId: "r", repo: shortName(repository), userName: user };
  await db.task.createMany({ data: { id, ...names, state, document, instructions: "", ...times } });
  await record(db, id);
  for (const [index, step] of steps.entries()) {
    const { route, at, usd, input, output, call = "ok", httpStatus } = step;
    const invocationId = step.review ? `${id}-review-${index}` : `${id}-${index}`;
    if (!step.review) {
      const row = { kind: route ? "worker" : "verifier", route: route && JSON.stringify(routeOf(route)) };
      await db.invocation.createMany({
        data: { id: invocationId, taskId: id, state: "finished", manifest: "", queuedAt: time(at), ...row },
      });
    }
    if (usd === undefined) continue;
    const cached = { cacheReadTokens: 0, cacheWrite5mTokens: 0, cacheWrite1hTokens: 0 };
    await db.modelCall.createMany({
      data: {
        ...{ taskId: id, invocationId, provider: "own", requestedModel: ROUTES[route ?? "top"].model, priceTable: "" },
        ...{ outcome: call, httpStatus, startedAt: time(at), settledAt: new Date(Date.parse(time(at)) + 2000) },
        ...(input !== null && { inputTokens: input, outputTokens: output, ...cached }),
        estimated: input === null,
        costMicroUsd: usd && Math.round(usd * 1e6),
      },
    });
  }
}

async function storeRelease(db, release) {
  const { tables } = JSON.parse(readFileSync(`test/fixtures/${release}/store.json`, "utf8"));
  const rows = {
    task: tables.task.map((row) => ({ ...row, repository_id: "r", repo: "r" })),
    invocation: tables.invocation,
  };
  rows.invocation = rows.invocation.map((row) => ({ ...row, runner_id: null }));
  for (const [table, list] of Object.entries(rows)) {
    const columns = Object.keys(list[0]).join();
    const sql = `INSERT INTO ${table} (${columns}) SELECT ${columns} FROM json_populate_recordset(NULL::${table}, $1::text::json)`;
    await db.$executeRawUnsafe(sql, JSON.stringify(list));
  }
  for (const { id } of tables.task) await record(db, id);
  return tables;
}

const DATABASES = {
  PGlite() {
    cpSync(inject("emptyDatabase"), join(folder, "database"), { recursive: true });
    return openEmbeddedDatabase(join(folder, "database"));
  },
  async PostgreSQL() {
    const postgres = await startPostgres();
    const { db, close } = await connectDatabase({ connectionString: postgres.url });
    return { db, close: () => close().then(postgres.stop) };
  },
};

describe.each(Object.keys(DATABASES))("a report from %s", (kind) => {
  let db;
  const ask = (query) => writeReport({ db, config, configPath: "config.yaml" }, { by: "route", ...query });
  const report = (by, first, last = first, strong?) =>
    ask({ by, since: `2030-03-${first}`, until: `2030-03-${last}`, strong });
  const columns = ({ rows }, ...keys) => Object.fromEntries(rows.map((row) => [row.name, keys.map((key) => row[key])]));

  beforeAll(async () => {
    const database = await DATABASES[kind]();
    db = database.db;
    await db.repository.create({ data: { id: "r", key: "k", name: "n" } });
    for (const [index, task] of TASKS.entries()) await store(db, `t${index}`, task);
    return database.close;
  });

  test("counts reviews and failed attempts in the cost of an accepted patch, and trials only as spend", async () => {
    const costs = await report("route", "01", "02");
    expect(costs.strong).toEqual({ route: "top", model: "large", priced: true });
    expect(costs.total).toEqual({
      calls: 13,
      // 1.90 for the first four tasks, 0.71 for the benchmark and the canary, and 0.40 for the lead's own change.
      spend_usd: 3.01,
      priced_usd: 3.01,
      estimated_usd: 0,
      unpriced_calls: 0,
      rate_limits: 1,
      median_call_seconds: 2,
      tasks: 4,
      open: 1,
      accepted: 2,
      first_pass_rate: 0.5,
      acceptance_rate: 0.6667,
      // Of 1, 3 and 20 minutes.
      median_task_seconds: 180,
      work_usd: 1.9,
      work_estimated: false,
      review_usd: 0.5,
      cost_per_accepted_usd: 0.95,
      // Six attempts, of which four were a task's first.
      strong_estimate_usd: 9,
      strong_first_attempt_estimate_usd: 6,
      delegating_cost: "less",
    });
    expect(summarise(costs)).toContain(
      "Estimate: the same work on top (large), with no review, comes to $9.00, or $6.00",
    );
    expect(summarise(costs)).toContain("took $1.11, which is in no rate");
  });

  test("bills a review to its reviewer and charges it to the worker, and blames no route for a rate limit", async () => {
    const keys = [
      "spend_usd",
      "work_usd",
      "tasks",
      "accepted",
      "first_pass_rate",
      "acceptance_rate",
      "cost_per_accepted_usd",
      "rate_limits",
    ];
    const [cheap, mid, top] = [
      [0.41, 0.6, 3, 1, 0.3333, 0.3333, 0.6, 1],
      [1.7, 1.3, 2, 1, 1, 1, 1.3, 0],
      [0.9, 0, 0, 0, null, null, null, 0],
    ];
    expect(columns(await report("route", "01", "02"), ...keys)).toEqual({ cheap, mid, top });
    expect(columns(await report("model", "01", "02"), ...keys)).toEqual({ small: cheap, medium: mid, large: top });
  });

  test("puts a call on its own day, and a task on the day of its decision", async () => {
    const keys = ["spend_usd", "tasks", "accepted", "strong_first_attempt_estimate_usd"];
    const days = { "2030-03-01": [0.5, 1, 1, 3], "2030-03-02": [2.51, 3, 1, 3] };
    expect(columns(await report("day", "01", "02"), ...keys)).toEqual(days);
    expect({ ...columns(await report("day", "01"), ...keys), ...columns(await report("day", "02"), ...keys) }).toEqual(
      days,
    );
    expect(columns(await report("user", "01", "02"), "spend_usd", "tasks")).toEqual({ ana: [1.4, 3], ben: [1.61, 1] });
    expect(columns(await report("repository", "01", "02"), "spend_usd", "tasks")).toEqual({
      web: [1.81, 3],
      api: [1.2, 1],
    });
  });

  test.each(Grouping.options)("by %s sums to the calls on record", async (by) => {
    const { rows, total } = await report(by, "01", "31");
    const recorded = await db.modelCall.aggregate({ _sum: { costMicroUsd: true }, _count: true });
    const sum = (key, scale = 1) => rows.reduce((all, row) => all + Math.round(row[key] * scale), 0);
    expect([sum("priced_usd", 1e6), sum("calls")]).toEqual([Number(recorded._sum.costMicroUsd), recorded._count]);
    expect([sum("accepted"), sum("strong_estimate_usd", 1e6) / 1e6]).toEqual([5, total.strong_estimate_usd]);
    expect(total).toEqual((await report("user", "01", "31")).total);
  });

  test("shows an unknown or an estimated cost as such, and never as zero", async () => {
    const costs = await report("route", "10");
    expect(columns(costs, "spend_usd", "estimated_usd", "cost_per_accepted_usd", "delegating_cost")).toEqual({
      local: [null, 0, null, null],
      // The reservation has no tokens to price at the strong model, so it is left out of the comparison.
      cheap: [2.1, 2, 2.1, "less"],
    });
    expect(renderReport(costs)).toMatch(/cheap +up to \$2\.10 .*\nlocal +unknown .*\nTOTAL +up to \$2\.10 \+ unknown/);
    expect(summarise(costs)).toMatch(/failed attempts: unknown[^]*not known whether delegating cost more/);
    expect(renderCsv(costs)).toContain('\n"local",1,unknown,0,0,1,');
    expect(summarise(await report("route", "01", "01", "local"))).toContain("No price is known for unheard-of");
  });

  test("says so when delegating cost more, and keeps a name as text", async () => {
    const costs = await report("repository", "20");
    expect(costs.total).toMatchObject({ work_usd: 1.7, strong_estimate_usd: 1.5, delegating_cost: "more" });
    expect(summarise(costs)).toContain("Delegating cost more than that estimate.");
    expect(renderCsv(costs).split("\n")[1]).toMatch(/^"'=HYPERLINK\(""x""\),<U\+001B>\[2J",2,1\.7,/);
    expect(renderReport(costs)).not.toContain("\u001b");
  });

  test("prices each call at the tier of its own prompt, and will not say who wins between the two estimates", async () => {
    // Gemini 2.5 Pro: $1.25 and $10 up to 200,000 tokens, and $2.50 and $15 above.
    const { total } = await report("route", "25", "25", "tiered");
    expect(total).toMatchObject({ strong_first_attempt_estimate_usd: 0.35, strong_estimate_usd: 1.000003 });
    // $3.00, against $2.50 for one attempt and $5.00 for both.
    expect((await report("route", "25")).total.delegating_cost).toBe("unclear");
  });

  test("counts the tasks of earlier releases", async () => {
    const [{ task, invocation }] = [await storeRelease(db, "release-0.1"), await storeRelease(db, "release-0.2")];
    const { id, task_id, queued_at } = invocation.find(({ kind }) => kind === "worker");
    const call = { provider: "own", requestedModel: "small", outcome: "ok", estimated: false, priceTable: "" };
    await db.modelCall.create({
      data: { ...call, taskId: task_id, invocationId: id, startedAt: queued_at, costMicroUsd: 800_000 },
    });
    const costs = await ask({ since: task[0].created_at.slice(0, 10), until: "2029-12-31" });
    // Each release has nine: two approved, three ended, two waiting and two queued. Five of seven were green at once.
    const keys = ["tasks", "open", "accepted", "acceptance_rate", "first_pass_rate", "cost_per_accepted_usd"];
    expect(columns(costs, ...keys)).toEqual({ line: [18, 8, 4, 0.4, 0.7143, 0.2] });
  });

  test("is empty for a quiet period, and refuses a backward one and an unknown route", async () => {
    expect(await report("day", "05")).toMatchObject({ rows: [], total: { calls: 0, acceptance_rate: null } });
    await expect(report("day", "05", "04")).rejects.toThrow("after its last day");
    await expect(report("day", "05", "05", "constructor")).rejects.toThrow("one of cheap, mid, top");
  });
});

test("a period is read as people type it", () => {
  const period = (flags) => Object.values(periodOf(flags, new Date("2028-03-10T23:59:00Z"))).join(" ");
  expect(period({})).toBe("2028-02-10 2028-03-10");
  expect(period({ since: "1d" })).toBe("2028-03-10 2028-03-10");
  expect(period({ since: "2028-02", until: "2028-02" })).toBe("2028-02-01 2028-02-29");
  expect(period({ since: "7D", until: " 2028/1/7" })).toBe("2028-01-01 2028-01-07");
  for (const since of ["0d", "2027-02-29", "03/04/2028", "2028-13", "0000-01", ""]) {
    expect(() => period({ since }), since).toThrow("--since must be");
  }
});

test.each(["user", "repository", "route", "model"])("no %s becomes a formula, a number or a date in CSV", (by) => {
  const names = ["+1", "-x", "@a", "\t=1", "007", "3-4", "a;=1", "a\nb", "müller"];
  const cells = renderCsv({ by, rows: names.map((name) => ({ name })) })
    .split("\n")
    .slice(1);
  expect(cells.map((line) => line.split(",")[0])).toEqual(
    ["'+1", "'-x", "'@a", "' =1", "'007", "'3-4", "a;'=1", "a b", "müller"].map((text) => `"${text}"`),
  );
});

describe("a benchmark", () => {
  const OUTCOMES = { P: "passed", F: "failed", O: "outage", B: "over_budget" };
  const run = ([a, costA, estimated = false], [b, costB]) =>
    compare(
      ["a", "b"],
      [...a].map((letter, at) => [
        { outcome: OUTCOMES[letter], cost_usd: costA, cost_estimated: estimated },
        { outcome: OUTCOMES[b[at]], cost_usd: costB, cost_estimated: false },
      ]),
    );

  test.each([
    ["more passes, though dearer", ["PPF", 1], ["PPP", 9], "more_passes"],
    ["as many for less", ["PPF", 2], ["FPP", 1], "as_many_for_less"],
    ["fewer for less", ["PPP", 9], ["PPF", 1], undefined],
    ["as many for the same", ["PPF", 1], ["PPF", 1], undefined],
    ["none for less", ["FFF", 2], ["FFF", 1], undefined],
    ["an unknown cost", ["PP", 2], ["PP", null], undefined],
    ["less than a mere ceiling", ["PP", 2, true], ["PP", 1], undefined],
    ["passes during the other's outage", ["PPPOB", 1], ["PPPPP", 1], undefined],
    ["more passes of too few", ["FOOO", 1], ["PPPP", 1], undefined],
  ])("on %s", (_, current, other, reason) => {
    expect(run(current, other).proposal?.reason).toBe(reason);
  });

  test("charges failed tasks to the passes, and gives the odds of luck", () => {
    expect(run(["PPPPPPFFFFO", 0.3], ["FPPPPPPPPPP", 0.9])).toMatchObject({
      compared: 10,
      routes: [
        { passed: 6, pass_rate: 0.6, cost_usd: 3, cost_per_accepted_usd: 0.5 },
        { passed: 9, pass_rate: 0.9, cost_usd: 9, cost_per_accepted_usd: 1 },
      ],
      // One to four, or worse: 2 × (1 + 5) / 32.
      differed: 5,
      by_chance: 0.375,
    });
  });

  test.each([
    ["needs_context", "completed", ["ok"], "failed"],
    ["needs_context", "question", [], "failed"],
    ["transport_error", "agent_failed", ["provider_error", "ok"], "failed"],
    ["timeout", "timeout", ["ok", "cut"], "failed"],
    ["sandbox_unavailable", "limit_exceeded", [], "failed"],
    ["timeout", "idle_timeout", ["ok", "cut"], "outage"],
    ["transport_error", "agent_failed", ["ok", "cut"], "outage"],
    ["provider_unavailable", "completed", ["unreachable"], "outage"],
    ["needs_context", "sandbox_unavailable", [], "outage"],
    ["reviewer_unavailable", undefined, [], "outage"],
  ])("takes %s after %s and the calls %j as: %s", (status, outcome, calls, expected) => {
    const invocations = outcome ? [{ id: "1", result: { outcome } }] : [];
    const model_calls = calls.map((outcome) => ({ invocation: "1", outcome }));
    expect(outcomeOf({ status, invocations, model_calls })).toBe(expected);
  });

  test("has ten tasks", () => expect(suiteNames()).toHaveLength(10));

  test.concurrent.each(suiteNames())(
    "has a check for %s that is red untouched and green when solved @slow",
    async (name) => {
      const { files, solution } = await readSuiteTask(name);
      const cwd = join(folder, name);
      const check = (changed) => {
        writeFiles(cwd, changed);
        return new Promise((resolve) =>
          execFile("node", [CHECK], { cwd }, (error) => resolve(error?.message ?? "green")),
        );
      };
      expect(await check(files)).toContain("AssertionError");
      expect(await check(solution)).toBe("green");
    },
  );
});
