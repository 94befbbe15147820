import type { ProviderView } from "../../proto/fleet.js";
import { causeOf, Failure } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { providerOf } from "../health/keys.js";
import type { Services } from "../services.js";
import { activePauses, NO_END, statePause, type ActivePause } from "./pauses.js";

/** A provider is failing when this many of its latest calls failed, or all of them if there were fewer. */
const FAILURES_IN_A_ROW = 3;

interface Recent {
  provider: string;
  calls: number;
  failures: number;
  median: number | null;
  /** The latest few, newest first: null for a call that went well, and else its HTTP status or its outcome. */
  latest: (string | null)[];
}

/** It calls no provider, and quotes no call, which may be of a repository that the caller cannot see. */
export async function listProviders(services: Services): Promise<ProviderView[]> {
  const { db, config } = services;
  const pauses = await activePauses(db);
  const flying = await db.modelCall.groupBy({
    by: ["provider"],
    where: { heldUntil: { gt: new Date() } },
    _count: true,
  });
  // A 400 is the request's fault, and a call is most often cut by its own agent or task.
  const recent = await db.$queryRaw<Recent[]>`
    SELECT provider, count(*)::int AS calls, count(fault)::int AS failures,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE outcome = 'ok') AS median,
           to_json((array_agg(fault ORDER BY id DESC))[1:${FAILURES_IN_A_ROW}::int]) AS latest
    FROM (SELECT id, provider, outcome, extract(epoch FROM settled_at - started_at)::float8 AS seconds,
                 CASE WHEN outcome = 'unreachable' THEN 'no answer'
                      WHEN outcome = 'provider_error' AND http_status IS DISTINCT FROM 400
                      THEN coalesce('HTTP ' || nullif(http_status, 200), 'a bad reply') END AS fault
          FROM model_call WHERE started_at > now() - interval '1 hour'
          AND outcome IN ('ok', 'provider_error', 'unreachable')) AS sent
    GROUP BY provider`;
  return Object.entries(config.providers).map(([name, { protocol }]) => {
    const own = ({ provider }: { provider?: string }): boolean => provider === name;
    const [pause, calls] = [pauses.find(own), recent.find(own)];
    return {
      name,
      protocol,
      ...judge(services, name, pause, calls),
      paused_until: pause && pause.until !== NO_END ? pause.until : null,
      routes: Object.entries(config.routes).flatMap(([route, settings]) => (own(settings) ? route : [])),
      in_flight: flying.find(own)?._count ?? 0,
      calls: calls?.calls ?? 0,
      failures: calls?.failures ?? 0,
      median_seconds: calls?.median ?? null,
    };
  });
}

function judge(
  services: Services,
  name: string,
  pause: ActivePause | undefined,
  recent: Recent | undefined,
): Pick<ProviderView, "state" | "message"> {
  if (pause) return { state: "paused", message: statePause(pause) };
  try {
    providerOf(services, name);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { state: "no_key", message: causeOf(error) };
  }
  if (!recent) return { state: "idle", message: "It has had no call in the last hour." };
  const { calls, failures, latest } = recent;
  if (latest.every((fault) => fault !== null)) {
    const which = latest.length > 1 ? count(latest.length, "call") : "call";
    return { state: "failing", message: `Its last ${which} failed (${String(latest[0])}).` };
  }
  return {
    state: "ok",
    message: `${String(calls - failures)} of ${count(calls, "call")} in the last hour had no failure.`,
  };
}
