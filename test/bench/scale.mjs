// Lists and reports through the HTTP API, on two real PostgreSQL servers of which one holds ten times the tasks.
// Alone: node test/bench/scale.mjs [TASKS], where TASKS is the smaller size.
import pg from "pg";
import { median } from "./median.mjs";
import { DAYS, RARE, seed } from "./scale-seed.mjs";
import { startTeamServer } from "./team-server.mjs";

const TARGET = 2;
const WARM_UPS = 2;
const ROUNDS = 15;

const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10);

const CONFIG = {
  providers: {
    own: { protocol: "openai", base_url: "http://127.0.0.1:1", prices: { large: { input: 5, output: 25 } } },
  },
  routes: { strong: { provider: "own", model: "large", rung: "orchestrator" } },
  budgets: ["user", "repository", "team"].map((per) => ({ per, every: "month", usd: 1e5 })),
};
const ROLES = { "user-1": ["*"], narrow: ["repo-1", "repo-2"], rare: [RARE.repository] };

const report = (by) => `/report?by=${by}&since=${daysAgo(DAYS + 1)}&until=${daysAgo(0)}`;
const ledger = (query) => `/ledger?order=newest&limit=50&${query}`;
const ABSENT = "/tasks?q=xylophone";

/** A path, and whose token asks for it. */
const CASES = [
  ...["route", "model", "user", "repository", "day"].flatMap((by) => [[report(by)], [report(by), "narrow"]]),
  ...["", "mine=true", "open=true", "inbox=true", "state=waiting", "status=gate_failed", "status=timeout"]
    .concat("repository=repo-3", `repository=${RARE.repository}`, "user=user-3", `user=${RARE.user}`)
    .concat(`before=${Date.parse(daysAgo(DAYS - 3))}-0`, "q=the", "q=fix+pars", `q=${RARE.word}`, "q=c4ca42")
    .map((query) => [`/tasks?${query}`]),
  [ABSENT],
  ...["/tasks", "/tasks?inbox=true", `/tasks?q=parser`].map((path) => [path, "narrow"]),
  ["/tasks", "rare"],
  ...["", "task=c4ca4238a0b9", "type=approved", "type=cancelled", "type=approved,revised", "actor=user-3"]
    .concat(`actor=${RARE.user}`, "type=approved&actor=user-3", `since=${daysAgo(20)}&until=${daysAgo(10)}`)
    .map((query) => [ledger(query)]),
  [ledger(""), "narrow"],
  [ledger("type=approved"), "narrow"],
  [ledger(""), "rare"],
  ...["/replays", "/server", "/budgets"].map((path) => [path]),
];

async function deploy(tasks, cleanUps) {
  const { postgres, server, owner, url } = await startTeamServer(CONFIG, cleanUps);
  const tokens = { owner };
  async function ask(path, who = "user-1", json = undefined) {
    const headers = { authorization: `Bearer ${tokens[who]}`, ...(json && { "content-type": "application/json" }) };
    const sent = json && { method: "POST", body: JSON.stringify(json) };
    const started = performance.now();
    const reply = await fetch(`${url}/v1${path}`, { headers, ...sent });
    const text = await reply.text();
    const ms = performance.now() - started;
    if (!reply.ok) throw new Error(`${path}: ${text}\n${server.printed}`);
    return { ms, body: JSON.parse(text) };
  }
  for (const [name, repositories] of Object.entries(ROLES)) {
    await ask("/users", "owner", {
      name,
      grants: repositories.map((repository) => ({ repository, role: "approver" })),
    });
    tokens[name] = (await ask("/tokens", "owner", { kind: "user", name })).body.token;
  }

  const client = new pg.Client(postgres.url);
  await client.connect();
  try {
    const started = performance.now();
    await seed(client, tasks);
    const seconds = (performance.now() - started) / 1000;
    const { ms, body } = await ask(report("route"));
    if (body.total.tasks !== tasks) throw new Error(`the report counts ${body.total.tasks} of ${tasks} tasks`);
    console.log(`${tasks} tasks: seeded in ${seconds.toFixed(0)} s; the first report took ${(ms / 1000).toFixed(1)} s`);
    // Autovacuum would otherwise do this during the measurement.
    await client.query("VACUUM ANALYZE");
  } finally {
    await client.end();
  }
  return ask;
}

/** Returns whether every ratio is within the target. */
export async function measureScale(smaller = 10_000) {
  const sizes = [smaller, smaller * 10];
  const cleanUps = [];
  try {
    const servers = [await deploy(sizes[0], cleanUps), await deploy(sizes[1], cleanUps)];
    const times = CASES.map(() => [[], []]);
    for (let round = -WARM_UPS; round < ROUNDS; round++) {
      for (const [index, [path, who]] of CASES.entries()) {
        for (const which of round % 2 ? [0, 1] : [1, 0]) {
          const { ms, body } = await servers[which](path, who);
          const found = body.tasks ?? body.entries ?? body.rows ?? body.budgets;
          if ((found?.length === 0) !== (path === ABSENT)) throw new Error(`${path} found ${found?.length}`);
          if (round >= 0) times[index][which].push(ms);
        }
      }
    }
    const rows = CASES.map(([path, who], index) => {
      const [small, large] = times[index].map(median);
      const name = path.replace(/order=newest&limit=50&|(?<=by=\w+)&.*/, "") + (who ? ` (${who} role)` : "");
      const figures = { [`${sizes[0]} (ms)`]: small, [`${sizes[1]} (ms)`]: large, ratio: large / small };
      return [name, Object.fromEntries(Object.entries(figures).map(([key, n]) => [key, Number(n.toFixed(2))]))];
    });
    console.table(Object.fromEntries(rows));
    const missed = rows.filter(([, { ratio }]) => ratio > TARGET);
    for (const [name] of missed) console.error(`For ${name}, the ratio is above its target of ${TARGET}.`);
    return missed.length === 0;
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

if (process.argv[1] === import.meta.filename && !(await measureScale(Number(process.argv[2] ?? 10_000)))) {
  process.exitCode = 1;
}
