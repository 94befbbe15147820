import type { VNode } from "preact";
import type * as z from "zod";
import type { BudgetList, BudgetUse } from "../../proto/budget.js";
import type { CostReport, Grouping } from "../../proto/report.js";
import { count } from "../../proto/text.js";
import { get, withQuery } from "../api.js";
import { dateTime, number, percent, usd, words } from "../format.js";
import { useGet, useLoad } from "../loading.js";
import { Badge } from "../ui/badge.js";
import { ChoiceFilter, useFilters } from "../ui/filters.js";
import { Card, Figures, Page } from "../ui/page.js";
import { Await, Empty, Notice } from "../ui/states.js";
import { Meter, Table, type Column } from "../ui/table.js";
import { Breakdown, ByDay, DAY_MS, perAccepted, spendOf } from "./breakdown.js";

const PERIODS: [string, string][] = [
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
  ["90", "Last 90 days"],
  ["365", "Last year"],
];

type Reports = [day: CostReport, ...others: CostReport[]];

function load(days: number, signal: AbortSignal): Promise<Reports> {
  const dayOf = (back: number): string => new Date(Date.now() - back * DAY_MS).toISOString().slice(0, 10);
  const report = (by: Grouping): Promise<CostReport> =>
    get(withQuery("/report", { by, since: dayOf(days - 1), until: dayOf(0) }), signal);
  return Promise.all([report("day"), report("route"), report("user"), report("repository")]);
}

export function Spend(): VNode {
  const asked = useFilters(["days"]).days;
  const days = Number(PERIODS.find(([value]) => value === asked)?.[0] ?? 30);
  const reports = useLoad(String(days), (signal) => load(days, signal));
  return (
    <Page
      title="Spend"
      about="What model calls cost, in the repositories where you have a role."
      actions={<ChoiceFilter name="days" label="Period" choices={PERIODS} />}
    >
      <Await on={reports}>{(all) => <Overview reports={all} />}</Await>
    </Page>
  );
}

function Overview({ reports: [daily, ...others] }: { reports: Reports }): VNode {
  const { total } = daily;
  const spent = total.calls > 0 || total.tasks > 0;
  return (
    <>
      <Figures
        of={[
          ["Spend", spendOf(total), count(total.calls, "model call")],
          ["Cost per accepted patch", perAccepted(total), "with failed attempts and reviews"],
          ["Accepted", number(total.accepted), `of ${count(total.tasks, "task")}, ${number(total.open)} still open`],
          ["First pass", percent(total.first_pass_rate), "green at the first attempt"],
        ]}
      />
      {total.unpriced_calls > 0 && (
        <Notice tone="warn" icon="alert" title={`No price is known for ${count(total.unpriced_calls, "call")}`}>
          <p>The charts leave that spend out. Give the model a price in the server's configuration.</p>
        </Notice>
      )}
      {spent ? (
        <ByDay {...daily} />
      ) : (
        <Empty icon="chart" title="Nothing was spent in this period">
          <p>Charts by day, route, user and repository show here once a task calls a model.</p>
        </Empty>
      )}
      <Budgets />
      {spent && others.map((report) => <Breakdown key={report.by} {...report} />)}
    </>
  );
}

const toneOf = ({ spent_usd, usd, warning }: BudgetUse): "bad" | "warn" | "accent" =>
  spent_usd >= usd ? "bad" : warning ? "warn" : "accent";

const BUDGETS: Column<BudgetUse>[] = [
  ["For", ({ per, name }) => (name === null ? "The team" : `${words(per)} ${name}`)],
  [
    "Used",
    (budget) => (
      <span class="inline">
        <Meter share={budget.usd > 0 ? budget.spent_usd / budget.usd : 1} tone={toneOf(budget)} />
        {usd(budget.spent_usd)} of {usd(budget.usd)} a {budget.every}
        {toneOf(budget) !== "accent" && (
          <Badge label={toneOf(budget) === "bad" ? "Spent" : "Nearly spent"} tone={toneOf(budget)} icon="alert" />
        )}
      </span>
    ),
    "wide",
  ],
  ["Resets", ({ resets_at }) => dateTime(resets_at), "number"],
];

function Budgets(): VNode {
  const budgets = useGet<z.infer<typeof BudgetList>>("/budgets");
  const each = budgets.data?.task_usd ?? null;
  return (
    <Card title="Budgets" about={each !== null && `Each task may spend ${usd(each)}`}>
      <Await on={budgets}>
        {(data) =>
          data.budgets.length > 0 ? (
            <Table label="Budgets" rows={data.budgets} columns={BUDGETS} />
          ) : (
            <p class="blank">
              No daily or monthly budget applies to you. They go under <code>budgets</code> in the server's
              configuration.
            </p>
          )
        }
      </Await>
    </Card>
  );
}
