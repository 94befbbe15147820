import type { CostReport, Figures } from "../../proto/report.js";
import { count } from "../../proto/text.js";
import { formatUsd } from "../../proto/usage.js";
import { renderTable } from "../render/table.js";
import { amount, duration } from "../render/units.js";

const NOTHING = "-";

export function renderReport({ by, rows, total, strong }: CostReport): string {
  const heading = [
    by.toUpperCase(),
    "SPEND",
    "429s",
    "TASKS",
    "FIRST PASS",
    "ACCEPTED",
    "LATENCY",
    "WORK",
    "PER ACCEPTED",
  ];
  const cells = (name: string, row: Figures): string[] => [
    name,
    spend(row),
    String(row.rate_limits),
    String(row.tasks),
    percent(row.first_pass_rate),
    row.acceptance_rate === null ? NOTHING : `${String(row.accepted)} (${percent(row.acceptance_rate)})`,
    row.median_task_seconds === null ? NOTHING : duration(row.median_task_seconds * 1000),
    row.tasks === 0 && row.work_usd === 0 ? NOTHING : amount(row.work_usd, row.work_estimated),
    row.accepted === 0 ? NOTHING : amount(row.cost_per_accepted_usd, row.work_estimated),
    row.strong_estimate_usd === null ? NOTHING : formatUsd(row.strong_estimate_usd),
    row.delegating_cost === "more" ? "delegating cost more" : "",
  ];
  return renderTable([
    [...heading, `AT ${strong?.route ?? "STRONG"} (ESTIMATE)`, ""],
    ...rows.map((row) => cells(row.name, row)),
    cells("TOTAL", total),
  ]);
}

/** What the total comes to, a sentence to a line. */
export function summarise(report: CostReport): string {
  const { since, until, rows, total } = report;
  const period = since === until ? `On ${since} (UTC)` : `From ${since} to ${until} (UTC)`;
  if (rows.length === 0) return `${period} there was no task and no call.\nNext: give an earlier --since`;
  const { calls, accepted, open, work_usd, work_estimated, estimated_usd, unpriced_calls } = total;
  const other = total.spend_usd === null || work_usd === null ? 0 : total.spend_usd - work_usd;
  const each = amount(total.cost_per_accepted_usd, work_estimated);
  return [
    `${period}, the spend on ${count(calls, "call")} was ${spend(total)}.`,
    accepted > 0 ? `Cost per accepted patch, with reviews and failed attempts: ${each}.` : "No patch was accepted.",
    open > 0 && `Still open, and in the cost but not in the acceptance rate: ${count(open, "task")}.`,
    other > 0 &&
      `Benchmarks, canaries, answers and reviews of leads' own changes took ${formatUsd(other)}, which is in no rate.`,
    estimated_usd > 0 && `${formatUsd(estimated_usd)} is an upper estimate, for calls whose usage is unknown.`,
    unpriced_calls > 0 &&
      `No price is known for ${count(unpriced_calls, "call")}. To price later ones, add prices to their provider.`,
    ...compare(report),
  ]
    .filter(Boolean)
    .join("\n");
}

function compare({ strong, total }: CostReport): string[] {
  if (!strong) return ["No route has a model, so there is no estimate for a strong one."];
  if (!strong.priced) {
    return [`No price is known for ${strong.model}, so there is no estimate. Name another route with --strong.`];
  }
  const {
    strong_estimate_usd: all,
    strong_first_attempt_estimate_usd: first,
    delegating_cost,
    work_usd,
    work_estimated,
  } = total;
  if (all === null || first === null) return [];
  const cost = `It cost ${amount(work_usd, work_estimated)}.`;
  const verdicts: Partial<Record<string, string>> = {
    more: "Delegating cost more than that estimate.",
    same: "Delegating saved nothing against that estimate.",
    unclear: `Delegating cost more if ${strong.route} would have needed only one attempt, and less if it needed as many.`,
    less: "Delegating cost less than that estimate, which leaves out the lead's own time and tokens.",
  };
  const once = first < all ? `, or ${formatUsd(first)} for first attempts alone` : "";
  return [
    `Estimate: the same work on ${strong.route} (${strong.model}), with no review, comes to ${formatUsd(all)}${once}.${work_usd === null ? "" : ` ${cost}`}`,
    verdicts[delegating_cost ?? ""] ?? "Without every price, it is not known whether delegating cost more.",
  ];
}

function spend({ priced_usd, estimated_usd, unpriced_calls }: Figures): string {
  const known = amount(priced_usd, estimated_usd > 0);
  if (unpriced_calls === 0) return known;
  return priced_usd > 0 ? `${known} + unknown` : "unknown";
}

export function percent(rate: number | null): string {
  return rate === null ? NOTHING : `${String(Math.round(rate * 100))}%`;
}
