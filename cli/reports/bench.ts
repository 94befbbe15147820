import type { Client } from "../../proto/client.js";
import type { Trial } from "../../proto/report.js";
import { Failure, type Status } from "../../proto/status.js";
import { clip, count, visible } from "../../proto/text.js";
import { formatUsd } from "../../proto/usage.js";
import { connect } from "../connect.js";
import { ok, print, tell, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { amount } from "../render/units.js";
import { stopOnSignals } from "../service/shutdown.js";
import { EXIT_INTERRUPTED } from "../terminal/interrupt.js";
import { chooseFromSuite, replayCases, suiteCases, type Case, type Selection } from "./cases.js";
import { compare, isEnough, totalCost, type Pair } from "./compare.js";
import { conclude, describeResult, renderBench, type Row } from "./render-bench.js";
import { firstLine, notRun, rehearse, runTrial, type Result } from "./trial.js";

/** In a row. After that, the route that works would only be paid for results that cannot be compared. */
const MOST_OUTAGES = 2;

interface BenchOptions extends Options, Selection {
  budget: number;
  replay?: boolean;
  dryRun?: boolean;
}

interface Plan {
  routes: Pair<string>;
  budget: number;
  cases: (Case & { modes: Trial["mode"][] })[];
  /** Those that a route may not be given, such as private ones. */
  skipped: { name: string; reason: string }[];
  /** For one attempt at each. */
  estimate_usd: number | null;
}

export async function benchRoutes(current: string, other: string, options: BenchOptions): Promise<Report | undefined> {
  if (current === other) {
    throw new Failure("needs_context", `Both routes are "${current}".\nNext: name the route in use, and then another`);
  }
  const names = options.replay ? undefined : chooseFromSuite(options);
  const client = await connect(options, { current: true });
  const cases = names ? await suiteCases(client, names) : await replayCases(client, options);
  const plan = await makePlan(client, cases, [current, other], options.budget);
  const { routes, budget, skipped, estimate_usd } = plan;
  const common = { source: names ? "suite" : "replay", budget_usd: budget, estimate_usd, skipped };

  for (const { name, reason } of skipped) tell(`Skipped ${name}: ${reason}`);
  tell(
    `${count(plan.cases.length, "task")} on each of ${current} and ${other}. It may spend up to ${formatUsd(budget)} (--budget). ` +
      `Estimate for one attempt at each: ${amount(estimate_usd, false)}.`,
  );
  if (options.dryRun) {
    const tasks = plan.cases.map(({ name, goal }) => ({ name, goal: clip(firstLine(goal), 100) }));
    const { document, text } = ok("No task was started, and nothing was spent.", { ...common, tasks });
    return {
      document,
      text: `${renderTable([["TASK", "GOAL"], ...tasks.map(({ name, goal }) => [name, goal])])}\n\n${text}`,
    };
  }

  const stop = stopOnSignals();
  // A terminal that closes must not leave tasks spending either.
  process.once("SIGHUP", () => {
    stop.abort();
  });
  const rows = await runPlan(client, plan, stop.signal);
  const results = rows.map((row) => row.results);
  const comparison = compare(routes, results);
  const all = results.flat();
  const spent_usd = totalCost(all);
  const overBudget = all.some(({ outcome }) => outcome === "over_budget");
  const message = [
    ...(stop.signal.aborted ? ["Interrupted."] : []),
    `Spent: ${amount(
      spent_usd,
      all.some(({ cost_estimated }) => cost_estimated),
    )} of ${formatUsd(budget)}.`,
    ...conclude(comparison, rows.length, !names),
    ...(overBudget
      ? ["A budget had no room for another call.\nNext: give a larger --budget, or see countersign budget"]
      : []),
  ].join("\n");
  let status: Status = isEnough(comparison.compared, rows.length) ? "ok" : "provider_unavailable";
  if (overBudget) status = "budget_exceeded";
  if (stop.signal.aborted) status = "cancelled";

  const document = { version: 1, status, message, ...common, spent_usd, ...comparison, tasks: rows };
  print({ document, text: `${renderBench(rows, comparison)}\n\n${visible(message)}` }, options);
  if (stop.signal.aborted) process.exitCode = EXIT_INTERRUPTED;
  return undefined;
}

/** Every refusal is found before anything is spent. */
async function makePlan(client: Client, cases: Case[], routes: Pair<string>, budget: number): Promise<Plan> {
  const plan: Plan = { routes, budget, cases: [], skipped: [], estimate_usd: 0 };
  let refusal: Failure | undefined;
  for (const each of cases) {
    try {
      const runs = await Promise.all(routes.map((worker) => rehearse(client, each, { worker, budget_usd: budget })));
      plan.cases.push({ ...each, modes: runs.map(({ mode }) => (mode === "lite" ? mode : undefined)) });
      for (const { usd } of runs.map(({ estimate }) => estimate)) {
        plan.estimate_usd = usd === null || plan.estimate_usd === null ? null : plan.estimate_usd + usd;
      }
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      refusal ??= error;
      plan.skipped.push({ name: each.name, reason: firstLine(error.message) });
    }
  }
  if (refusal && plan.cases.length === 0) {
    throw new Failure(refusal.status, refusal.message.replace(" with --worker", ""), { skipped: plan.skipped });
  }
  return plan;
}

/** A case at a time, on both routes at once. Each has half of what is left as its task's budget, so the gateway holds the whole. */
async function runPlan(client: Client, { routes, budget, cases }: Plan, stop: AbortSignal): Promise<Row[]> {
  const rows: Row[] = [];
  for (const each of cases) {
    const { name, modes } = each;
    const spent = totalCost(rows.flatMap(({ results }) => results));
    const budget_usd = Math.floor(((budget - (spent ?? budget)) * 1e6) / 2) / 1e6;
    const why = stop.aborted ? "Interrupted." : reasonToStop(rows, budget_usd);
    const run = async (side: 0 | 1): Promise<Result> => {
      if (why !== undefined) return notRun(why);
      const result = await runTrial(client, each, { worker: routes[side], budget_usd, mode: modes[side] }, stop);
      tell(
        `${name} on ${routes[side]}: ${describeResult(result)}${result.task === null ? "" : ` (task ${result.task})`}`,
      );
      return result;
    };
    rows.push({ name, results: await Promise.all([run(0), run(1)]) });
  }
  return rows;
}

function reasonToStop(rows: Row[], share: number): string | undefined {
  const having = (outcome: Result["outcome"], among: Row[]): number =>
    among.filter(({ results }) => results.some((result) => result.outcome === outcome)).length;
  const started = rows.filter(({ results }) => results.some(({ task }) => task !== null));
  if (having("outage", started.slice(-MOST_OUTAGES)) === MOST_OUTAGES) return "The tasks before it met an outage.";
  if (having("over_budget", rows) > 0 || share <= 0) return "What is left of the budget is too little, or unknown.";
  return undefined;
}
