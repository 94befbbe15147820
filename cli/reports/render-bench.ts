import { clip, count } from "../../proto/text.js";
import { renderTable } from "../render/table.js";
import { amount } from "../render/units.js";
import { isEnough, type Comparison, type Pair } from "./compare.js";
import { percent } from "./render-report.js";
import type { Result } from "./trial.js";

export interface Row {
  name: string;
  results: Pair<Result>;
}

export function describeResult({ task, outcome, attempts, cost_usd, cost_estimated }: Result): string {
  const tries = outcome === "passed" && attempts > 1 ? ` on attempt ${String(attempts)}` : "";
  return `${outcome.replace("_", " ")}${tries}${task === null ? "" : `, ${amount(cost_usd, cost_estimated)}`}`;
}

export function renderBench(rows: Row[], { compared, routes }: Comparison): string {
  const tasks = renderTable([
    ["TASK", ...routes.map(({ route }) => route), ""],
    ...rows.map(({ name, results }) => [
      name,
      ...results.map(describeResult),
      clip(results.find(({ outcome }) => outcome !== "passed" && outcome !== "failed")?.reason ?? "", 120),
    ]),
  ]);
  if (compared === 0) return tasks;
  const scores = renderTable([
    ["ROUTE", "PASSED", "COST", "PER ACCEPTED"],
    ...routes.map(({ route, passed, pass_rate, cost_usd, cost_estimated, cost_per_accepted_usd }) => [
      route,
      `${String(passed)} of ${String(compared)} (${percent(pass_rate)})`,
      amount(cost_usd, cost_estimated),
      passed > 0 ? amount(cost_per_accepted_usd, cost_estimated) : "-",
    ]),
  ]);
  return `${tasks}\n\n${scores}`;
}

/** The proposal, and how little it rests on. */
export function conclude(comparison: Comparison, planned: number, replayed: boolean): string[] {
  const { compared, routes, proposal, differed, by_chance } = comparison;
  const [current, other] = routes;
  const left = planned - compared;
  const leftOut = left > 0 ? [`Left out for both routes, as one had no fair run: ${count(left, "task")}.`] : [];
  if (!isEnough(compared, planned)) return [...leftOut, "No change is proposed, since too few tasks were compared."];

  const why = proposal?.reason === "more_passes" ? "It passed more tasks" : "It passed as many tasks for less";
  const whyNot =
    other.passed < current.passed
      ? "passed fewer tasks"
      : other.passed === 0
        ? "passed no task either"
        : "passed as many tasks, and was not shown to cost less";
  const odds = by_chance < 0.01 ? "less than 1%" : percent(by_chance);
  return [
    ...leftOut,
    proposal
      ? `Proposal: use ${other.route} in place of ${current.route}. ${why}. The configuration is unchanged; to follow this, edit default_worker or rules.`
      : `No change is proposed: ${other.route} ${whyNot}.`,
    `One run of ${count(compared, "task")} proves little. ` +
      (current.passed === other.passed
        ? "Routes that pass as many here can still differ widely."
        : `The routes differed on ${count(differed, "task")}, and equal routes would split those as unevenly ${odds} of the time.`),
    replayed
      ? "Only the gates judged these patches."
      : "These small tasks are not your work. To use your own, add --replay.",
  ];
}
