// Fills a database with a month of a team's work. Rows are made from the nth task's number, inside PostgreSQL.
import { readFileSync } from "node:fs";
import { join } from "node:path";

export const DAYS = 30;
export const RARE = { word: "zeppelin", repository: "archive", user: "visitor" };
const VERBS = "add fix remove rename cache validate document test speed simplify".split(" ");
const NOUNS = "parser router session invoice upload search export queue token report profile".split(" ");

/** An approved task, as a release stored it, with `%N$s` where tasks differ. */
function template() {
  const { tables } = JSON.parse(readFileSync(join(import.meta.dirname, "../fixtures/release-0.2/store.json"), "utf8"));
  const task = tables.task.map(({ document }) => JSON.parse(document)).find(({ approval }) => approval);
  const document = {
    ...task,
    ...{ id: "%1$s", repository_name: "/src/%2$s", created_by: { kind: "user", name: "%3$s" } },
    spec: { ...task.spec, goal: "%4$s" },
    route: { ...task.route, name: "%5$s", model: "model-%5$s" },
    ...{ created_at: "%6$s", phase_started_at: "%7$s", status: "%8$s", waiting_for: "<9>", approval: "<10>" },
    phases: task.phases.map((phase) => ({ ...phase, started_at: "%6$s", ended_at: "%7$s" })),
  };
  const bare = (value) => JSON.stringify(value).replace(/"<(\d+)>"/g, "%$1$$s");
  return { document: bare(document), approval: bare({ ...task.approval, at: "%s" }) };
}

const iso = (time) => `to_char(${time} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`;
const oneOf = (words, n) => `('{${words}}'::text[])[1 + ${n} % ${words.length}]`;
/** Around a median, with a long tail. */
const spread = (median) => `${median} * exp(2 * (random() + random() + random() - 1.5))`;

/**
 * 40 users in 10 repositories, on 4 routes. One task in 50 waits for an approval, and one in 5 failed. Each has two
 * invocations, five calls and ten ledger entries. The same five tasks at every size have what is `RARE`.
 */
export async function seed(client, tasks) {
  const { document, approval } = template();
  const run = (sql, ...values) => client.query(sql, values);
  await run(
    "SELECT setseed(0.8), set_config('jit', 'off', false), set_config('session_replication_role', 'replica', false)",
  );
  // In one transaction, so that the server starts on the summaries only when all is there.
  await run("BEGIN");
  await run("INSERT INTO repository (id, key, name) VALUES ('seeded', 'seeded', 'seeded')");
  await run(`
    CREATE TEMP TABLE plan AS
    SELECT n, left(md5(n::text), 12) AS id, at, at + make_interval(secs => ${spread(240)}) AS ended,
           CASE WHEN rare THEN '${RARE.repository}' ELSE 'repo-' || (who + (random() < 0.3)::int) % 10 END AS repo,
           CASE WHEN rare THEN '${RARE.user}' ELSE 'user-' || who END AS user_name,
           'route-' || floor(random() * 4) AS route,
           concat_ws(' ', ${oneOf(VERBS, "n / 3")}, 'the', ${oneOf(NOUNS, "n")}, 'in module' || n % 997,
                     'so that it keeps working for large inputs and has tests', CASE WHEN rare THEN '${RARE.word}' END) AS goal,
           CASE WHEN rare THEN 'timeout' WHEN n % 5 = 1 THEN 'gate_failed' ELSE 'ok' END AS status,
           n % 50 = 0 AS waits
    FROM (SELECT n, n % ${Math.floor(tasks / 5)} = 7 AS rare, floor(random() * 40)::int AS who,
                 date_trunc('day', now(), 'UTC') - make_interval(secs => 3600 + ${DAYS - 1} * 86400 * (1 - n / ${tasks}.0)) AS at
          FROM generate_series(1, ${tasks}) n) drawn`);
  await run(
    `INSERT INTO task (id, repository_id, repo, user_name, state, status, awaits, replayable, words, instructions,
                       created_at, updated_at, document)
     SELECT id, 'seeded', repo, user_name, CASE WHEN waits THEN 'waiting' ELSE 'ended' END, status,
            CASE WHEN waits THEN 'approver' END, status = 'ok' AND NOT waits, goal, '', at, ended,
            format($1, id, repo, user_name, goal, route, ${iso("at")}, ${iso("ended")}, status,
                   CASE WHEN waits THEN '"approval"' ELSE 'null' END,
                   CASE WHEN status = 'ok' AND NOT waits THEN format($2, ${iso("ended")}) ELSE 'null' END)
     FROM plan ORDER BY n`,
    document,
    approval,
  );
  await run(`
    INSERT INTO invocation (id, task_id, kind, state, manifest, route, queued_at)
    SELECT id || '-' || step, id, (ARRAY['worker', 'verifier'])[step], 'finished', '{}',
           CASE WHEN step = 1 THEN format('{"name":"%1$s","model":"model-%1$s"}', route) END, at
    FROM plan, generate_series(1, 2) step ORDER BY n`);
  await run(`
    INSERT INTO model_call (task_id, invocation_id, user_name, repository, provider, requested_model, outcome, estimated,
                            price_table, input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens,
                            cache_write_1h_tokens, cost_micro_usd, started_at, settled_at)
    SELECT id, id || '-1', user_name, repo, 'own', 'model-' || route, 'ok', false, '', ${spread(2000)}, ${spread(500)},
           ${spread("6000 * step")}, ${spread(800)}, 0, ${spread(20_000)}, at, at + make_interval(secs => ${spread(8)})
    FROM plan, generate_series(1, 5) step ORDER BY n`);
  await run(`
    INSERT INTO daily_spend SELECT (started_at AT TIME ZONE 'UTC')::date, user_name, repository, sum(cost_micro_usd)
    FROM model_call GROUP BY 1, 2, 3`);
  // Their hashes are not a chain, which nothing that is measured reads.
  await run(`
    INSERT INTO ledger_entry (seq, task_id, hash, document)
    SELECT seq, id, repeat(md5(id), 2),
           format('{"at":"%s","data":%s,"previous":"%s","seq":%s,"task":"%s","type":"%s","version":1}', ${iso("at")},
                  CASE WHEN step IN (1, 9) THEN format('{"binding":"%s","by":{"kind":"user","name":"%s"}}', repeat(md5(id), 2), user_name)
                       ELSE format('{"cost_micro_usd":%s,"invocation":"%s-1","outcome":"ok"}', n, id) END,
                  repeat(md5(id), 2), seq, id,
                  CASE step WHEN 1 THEN 'submitted' WHEN 2 THEN 'queued' WHEN 8 THEN 'finished' WHEN 10 THEN 'ended'
                            WHEN 9 THEN CASE status WHEN 'ok' THEN 'approved' WHEN 'timeout' THEN 'cancelled' ELSE 'revised' END
                            ELSE 'model_call' END)
    FROM (SELECT *, (SELECT coalesce(max(seq), 0) FROM ledger_entry) + (n - 1) * 10 + step AS seq
          FROM plan, generate_series(1, 10) step) entries ORDER BY seq`);
  await run("ANALYZE");
  await run("COMMIT");
}
