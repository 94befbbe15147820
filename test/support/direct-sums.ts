// A report's sums straight from tasks and calls, in SQL. It shares no code with the summaries that it is to check.
import { Prisma } from "../../control-plane/prisma/generated/client.js";
import { DOCUMENT, shortNameOf } from "../../control-plane/reports/sql.js";

export async function directSums(db, query, repositories?) {
  const [{ sums }] = await db.$queryRaw(statementOf(query, repositories));
  return JSON.parse(sums);
}

/** The group of a row of `t`, given the route, as jsonb, and the time that stand for it. */
function groupOf(by, route, time) {
  return Prisma.raw(
    {
      route: `coalesce(${route}->>'name', ${route}->>'route', '(no route)')`,
      model: `coalesce(${route}->>'model', '(no model)')`,
      user: "t.user_name",
      repository: "t.repository",
      day: `to_char(${time} AT TIME ZONE 'UTC', 'YYYY-MM-DD')`,
    }[by],
  );
}

function statementOf({ by, since, until }, repositories) {
  const start = Prisma.sql`(${since}::text::timestamp AT TIME ZONE 'UTC')`;
  const end = Prisma.sql`((${until}::text::timestamp + interval '1 day') AT TIME ZONE 'UTC')`;
  return Prisma.sql`
    WITH t AS MATERIALIZED (
      SELECT task.id, task.created_at, d.route, d.reviewer, d.created_by->>'name' AS user_name,
             ${shortNameOf("d.repository_name")} AS repository,
             d.route IS NOT NULL AND d.purpose IS NULL AND coalesce(d.kind->>'output', 'delta') = 'delta' AS delegated,
             -- A part is no patch by itself, and nor is what only holds separate tasks together.
             d.parent->'bounds' IS NULL AND d.fanout->>'strategy' IS DISTINCT FROM 'separate' AS patch,
             CASE WHEN d.parent->'bounds' IS NOT NULL THEN task.above END AS above,
             d.parent->>'name' AS subtask,
             d.approval IS NOT NULL AS accepted,
             d.approval IS NULL AND task.state <> 'ended' AS open,
             coalesce((d.approval->>'at')::timestamptz, d.phase_started_at) AS at,
             (jsonb_path_query_first(d.phases, '$[*] ? (@.phase == "gate" && @.outcome == "passed")')->>'ended_at')::timestamptz AS green_at,
             -- Null while the first attempt runs, and if it was stopped through no fault of its own.
             CASE WHEN first.result <> d.phases->-1 OR d.status NOT IN ('cancelled', 'provider_unavailable', 'sandbox_unavailable')
                  THEN first.result->>'outcome' = 'passed' END AS first_pass
      FROM task,
           jsonb_to_record(${DOCUMENT}) AS d(route jsonb, reviewer jsonb, created_by jsonb, repository_name text, purpose text, kind jsonb,
                                             approval jsonb, status text, phases jsonb, phase_started_at timestamptz,
                                             parent jsonb, fanout jsonb),
           jsonb_path_query_first(d.phases, '$[*] ? (@.phase == "gate" || @.outcome == "failed" && (@.phase == "work" || @.phase == "audit"))') AS first(result)
      WHERE ${repositories ? Prisma.sql`task.repo = ANY(${repositories}::text[])` : Prisma.sql`true`} AND ((task.updated_at >= ${start} AND task.created_at < ${end})
         OR task.id IN (SELECT task_id FROM model_call WHERE started_at >= ${start} AND started_at < ${end}))
    ),
    -- A part's spend goes to the patch that it is in.
    wholes AS MATERIALIZED (
      SELECT part.id AS part, t.route, t.delegated FROM t part, unnest(part.above) AS ancestor JOIN t ON t.id = ancestor
      WHERE t.patch
    ),
    calls AS MATERIALIZED (
      SELECT c.*, coalesce(whole.delegated, t.delegated) AS delegated, own.id IS NULL AS review,
             ${groupOf(by, "routes.called", "c.started_at")} AS billed_to,
             ${groupOf(by, "coalesce(whole.route::json, routes.worker)", "c.started_at")} AS worked_for
      FROM model_call c JOIN t ON t.id = c.task_id LEFT JOIN invocation own ON own.id = c.invocation_id
      LEFT JOIN wholes whole ON whole.part = t.id,
      -- A review is of the latest worker's work, or if it is of the plan, of the first one's.
      LATERAL (SELECT coalesce(CASE WHEN own.id IS NOT NULL THEN own.route ELSE (
                 SELECT route FROM invocation WHERE task_id = t.id AND kind IN ('worker', 'call')
                 ORDER BY CASE WHEN queued_at <= c.started_at THEN queued_at END DESC NULLS LAST, queued_at LIMIT 1
               ) END::json, t.route::json) AS worker) w,
      LATERAL (SELECT w.worker, CASE WHEN own.id IS NULL THEN t.reviewer::json ELSE w.worker END AS called) routes
      WHERE c.started_at >= ${start} AND c.started_at < ${end}
    ),
    bills AS (
      SELECT billed_to AS name, count(*) AS calls, coalesce(sum(cost_micro_usd), 0) AS cost,
             coalesce(sum(cost_micro_usd) FILTER (WHERE estimated), 0) AS estimated,
             count(*) - count(cost_micro_usd) AS unpriced,
             count(*) FILTER (WHERE outcome = 'provider_error' AND http_status = 429) AS limits,
             percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM settled_at - started_at))
               FILTER (WHERE outcome = 'ok') AS seconds
      FROM calls GROUP BY ROLLUP (billed_to)
    ),
    work AS (
      SELECT worked_for AS name, coalesce(sum(cost_micro_usd), 0) AS cost,
             coalesce(sum(cost_micro_usd) FILTER (WHERE estimated), 0) AS estimated,
             count(*) - count(cost_micro_usd) AS unpriced,
             coalesce(sum(cost_micro_usd) FILTER (WHERE review), 0) AS reviews,
             count(*) FILTER (WHERE review AND cost_micro_usd IS NULL) AS unpriced_reviews
      FROM calls WHERE delegated GROUP BY ROLLUP (worked_for)
    ),
    -- Over each task's whole life, which may have begun before the period.
    first_served AS (
      SELECT DISTINCT ON (c.task_id) c.invocation_id FROM model_call c
      JOIN t ON t.id = c.task_id JOIN invocation i ON i.id = c.invocation_id
      -- The strong model would have written one of several attempts.
      WHERE c.output_tokens > 0 AND NOT (t.above IS NOT NULL AND t.subtask ~ '^attempt-([2-9]|10)$')
      ORDER BY c.task_id, c.id
    ),
    bands AS (
      SELECT worked_for AS name, f.invocation_id IS NOT NULL AS first, count(*) AS calls,
             json_build_object('input', avg(input_tokens), 'output', avg(output_tokens), 'cache_read', avg(cache_read_tokens),
                               'cache_write_5m', avg(cache_write_5m_tokens), 'cache_write_1h', avg(cache_write_1h_tokens)) AS mean
      FROM calls LEFT JOIN first_served f USING (invocation_id),
      LATERAL (SELECT input_tokens::numeric + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt) size
      WHERE delegated AND NOT review AND prompt + output_tokens > 0
      GROUP BY 1, 2, ceil(prompt / 8000::int)
    ),
    counted AS (SELECT * FROM t WHERE delegated AND patch AND at >= ${start} AND at < ${end}),
    -- A task counts for its last route, and for each earlier one whose work went on to be checked.
    turns AS (
      SELECT id AS task_id, route::json, true AS last, 'infinity'::timestamptz AS queued_at FROM counted
      UNION ALL
      SELECT task_id, route::json, false, queued_at FROM (
        SELECT task_id, i.route, queued_at, lead(kind) OVER (PARTITION BY task_id ORDER BY length(i.id), i.id) AS next
        FROM invocation i JOIN counted ON counted.id = task_id
      ) steps WHERE route IS NOT NULL AND next <> 'worker'
    ),
    shares AS (
      SELECT task_id, name, bool_or(last) AS last, bool_or(place = 1) AS first FROM (
        SELECT task_id, last, ${groupOf(by, "turns.route", "t.at")} AS name,
               row_number() OVER (PARTITION BY task_id ORDER BY queued_at) AS place
        FROM turns JOIN counted t ON t.id = task_id
      ) named GROUP BY task_id, name
      UNION ALL SELECT id, NULL, true, true FROM counted
    ),
    outcomes AS (
      SELECT name, count(*) AS tasks, count(*) FILTER (WHERE last AND open) AS open,
             count(*) FILTER (WHERE last AND accepted) AS accepted,
             count(first_pass) FILTER (WHERE first) AS first_attempts,
             count(*) FILTER (WHERE first AND first_pass) AS first_passes,
             percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM green_at - created_at))
               FILTER (WHERE last) AS seconds
      FROM shares JOIN counted ON counted.id = task_id GROUP BY name
    )
    SELECT json_build_object(
      'bills', (SELECT json_agg(bills) FROM bills), 'work', (SELECT json_agg(work) FROM work),
      'outcomes', (SELECT json_agg(outcomes) FROM outcomes), 'bands', (SELECT json_agg(bands) FROM bands)
    )::text AS sums`;
}
