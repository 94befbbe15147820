import type { CostReport, Figures, ReportQuery } from "../../proto/report.js";
import { Failure } from "../../proto/status.js";
import { NO_TOKENS } from "../../proto/usage.js";
import type { Services } from "../services.js";
import { findStrong } from "./strong.js";
import { Bill, Outcomes, readSums, Work, type Sums } from "./sums.js";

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

  const estimates = new Map<string | null, Estimate>();
  const estimateOf = (name: string | null): Estimate => estimates.get(name) ?? { all: 0, firstAttempts: 0, calls: 0 };
  for (const { name, first, calls, mean } of sums.bands) {
    const cost = (strong?.price(mean) ?? 0) * calls;
    for (const group of [name, null]) {
      const sum = estimateOf(group);
      estimates.set(group, {
        all: sum.all + cost,
        firstAttempts: sum.firstAttempts + (first ? cost : 0),
        calls: sum.calls + calls,
      });
    }
  }
  const figures = (name: string | null): Figures => figuresOf(sums, name, priced ? estimateOf(name) : undefined);

  const names = new Set([...sums.bills, ...sums.work, ...sums.outcomes].flatMap(({ name }) => name ?? []));
  const rows = [...names].sort().map((name) => ({ name, ...figures(name) }));
  return {
    version: 1,
    by,
    since,
    until,
    strong: strong ? { route: strong.route, model: strong.model, priced } : null,
    rows: by === "day" ? rows : rows.sort((a, b) => b.priced_usd - a.priced_usd),
    total: figures(null),
  };
}

function figuresOf(sums: Sums, name: string | null, estimate: Estimate | undefined): Figures {
  const own = (rows: { name: string | null }[]): object => rows.find((row) => row.name === name) ?? {};
  const bill = Bill.parse(own(sums.bills));
  const work = Work.parse(own(sums.work));
  const { tasks, open, accepted, first_attempts, first_passes, seconds } = Outcomes.parse(own(sums.outcomes));
  // With no token to price, a zero would pass for an estimate.
  const strong = estimate?.calls ? estimate : undefined;
  return {
    calls: bill.calls,
    spend_usd: usd(bill.cost, bill.unpriced),
    priced_usd: bill.cost / 1e6,
    estimated_usd: bill.estimated / 1e6,
    unpriced_calls: bill.unpriced,
    rate_limits: bill.limits,
    median_call_seconds: bill.seconds,
    tasks,
    open,
    accepted,
    first_pass_rate: rate(first_passes, first_attempts),
    acceptance_rate: rate(accepted, tasks - open),
    median_task_seconds: seconds,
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
function compare({ cost, estimated, unpriced }: Omit<Sums["work"][number], "name">, strong: Estimate): string | null {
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
