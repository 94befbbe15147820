import type { CostReport, Figures, ReportQuery } from "../../proto/report.js";
import { Failure } from "../../proto/status.js";
import { NO_TOKENS } from "../../proto/usage.js";
import type { Services } from "../services.js";
import { findStrong, type Strong } from "./strong.js";
import { readSums } from "./sums.js";
import type { Tally } from "./tally.js";

/** Workers' tokens at the strong model's prices, in micro-dollars. */
interface Estimate {
  all: number;
  firstAttempts: number;
  calls: number;
}

/** Over the repositories that are named, or else over all. */
export async function writeReport(
  services: Pick<Services, "db" | "config" | "configPath">,
  query: ReportQuery,
  repositories?: string[],
): Promise<CostReport> {
  const { by, since, until } = query;
  if (since > until) {
    throw new Failure(
      "needs_context",
      `The period starts on ${since}, after its last day, ${until}.\nNext: give an earlier --since`,
    );
  }
  const strong = findStrong(services, query.strong);
  const priced = strong !== undefined && strong.price(NO_TOKENS) !== null;
  const sums = await readSums(services.db, query, repositories);

  const figures = (tally: Tally): Figures => figuresOf(tally, priced ? estimateOf(tally, strong) : undefined);
  const rows = [...sums.rows]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, tally]) => ({ name, ...figures(tally) }));
  return {
    version: 1,
    by,
    since,
    until,
    strong: strong ? { route: strong.route, model: strong.model, priced } : null,
    rows: by === "day" ? rows : rows.sort((a, b) => b.priced_usd - a.priced_usd),
    total: figures(sums.total),
  };
}

function estimateOf(tally: Tally, strong: Strong): Estimate {
  const estimate = { all: 0, firstAttempts: 0, calls: 0 };
  for (const { first, calls, mean } of tally.bands()) {
    const cost = (strong.price(mean) ?? 0) * calls;
    estimate.all += cost;
    estimate.firstAttempts += first ? cost : 0;
    estimate.calls += calls;
  }
  return estimate;
}

function figuresOf({ bill, work, outcomes, callTimes, taskTimes }: Tally, estimate: Estimate | undefined): Figures {
  const { tasks, open, accepted, first_attempts, first_passes } = outcomes;
  // With no token to price, a zero would pass for an estimate.
  const strong = estimate?.calls ? estimate : undefined;
  return {
    calls: bill.calls,
    spend_usd: usd(bill.cost, bill.unpriced),
    priced_usd: bill.cost / 1e6,
    estimated_usd: bill.estimated / 1e6,
    unpriced_calls: bill.unpriced,
    rate_limits: bill.limits,
    median_call_seconds: callTimes.medianSeconds(),
    tasks,
    open,
    accepted,
    first_pass_rate: rate(first_passes, first_attempts),
    acceptance_rate: rate(accepted, tasks - open),
    median_task_seconds: taskTimes.medianSeconds(),
    work_usd: usd(work.cost, work.unpriced),
    work_estimated: work.estimated > 0,
    review_usd: usd(work.reviews, work.unpriced_reviews),
    cost_per_accepted_usd: accepted > 0 ? usd(Math.round(work.cost / accepted), work.unpriced) : null,
    strong_estimate_usd: strong ? strong.all / 1e6 : null,
    strong_first_attempt_estimate_usd: strong ? strong.firstAttempts / 1e6 : null,
    delegating_cost: strong ? compare(work, strong) : null,
  };
}

/** A call whose usage is unknown is in neither amount. */
function compare({ cost, estimated, unpriced }: Tally["work"], strong: Estimate): string | null {
  const measured = cost - estimated;
  // Each call's price is rounded up to a micro-dollar, on both sides.
  const slack = strong.calls;
  if (measured > strong.all + slack) return "more";
  if (unpriced > 0) return null;
  if (measured >= strong.all - slack) return "same";
  return measured > strong.firstAttempts ? "unclear" : "less";
}

function usd(microUsd: number, unpricedCalls: number): number | null {
  return unpricedCalls > 0 ? null : microUsd / 1e6;
}

function rate(part: number, whole: number): number | null {
  return whole > 0 ? Math.round((part / whole) * 1e4) / 1e4 : null;
}
