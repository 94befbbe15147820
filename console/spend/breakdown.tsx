import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { CostReport } from "../../proto/report.js";
import { number, percent, usd, words } from "../format.js";
import { useLoad } from "../loading.js";
import { useTheme } from "../theme.js";
import { Icon } from "../ui/icon.js";
import { Card } from "../ui/page.js";
import { Table, type Column } from "../ui/table.js";
import type { Bar } from "./chart.js";

type Row = CostReport["rows"][number];

export const DAY_MS = 86_400_000;
const MOST_BARS = 8;

export function spendOf({ spend_usd, priced_usd, estimated_usd }: CostReport["total"]): string {
  if (spend_usd === null) return priced_usd > 0 ? `over ${usd(priced_usd)}` : "unknown";
  return `${estimated_usd > 0 ? "up to " : ""}${usd(spend_usd)}`;
}

export function perAccepted({ accepted, cost_per_accepted_usd }: CostReport["total"]): string {
  return accepted === 0 ? "–" : usd(cost_per_accepted_usd);
}

function ReportTable({ by, rows }: Pick<CostReport, "by" | "rows">): VNode {
  const columns: Column<Row>[] = [
    [words(by), ({ name }) => name],
    ["Spend", spendOf, "number"],
    ["Tasks", ({ tasks }) => number(tasks), "number"],
    ["First pass", ({ first_pass_rate }) => percent(first_pass_rate), "number"],
    ["Accepted", ({ accepted }) => number(accepted), "number"],
    ["Per accepted", perAccepted, "number"],
  ];
  return <Table label={`Spend by ${by}`} rows={rows} columns={columns} />;
}

function Bars({ by, bars }: { by: string; bars: Bar[] }): VNode {
  const canvas = useRef<HTMLCanvasElement>(null);
  const theme = useTheme();
  const { data: charts, error } = useLoad("charts", () => import("./chart.js"));
  const sideways = by !== "day";
  useEffect(
    () => (canvas.current ? charts?.drawBars(canvas.current, bars, sideways) : undefined),
    [charts, theme, JSON.stringify(bars)],
  );
  if (error) {
    return <p class="blank">The chart did not load. If the server was upgraded or away, load the page again.</p>;
  }
  return (
    <div class="padded">
      <div class="chart" style={{ height: `${String(sideways ? 40 + 34 * bars.length : 200)}px` }}>
        <canvas ref={canvas} role="img" aria-label={`Chart of spend by ${by}. Its table has the same figures.`} />
      </div>
    </div>
  );
}

export function ByDay({ since, until, rows }: CostReport): VNode {
  const bars: Bar[] = [];
  for (let time = Date.parse(since); time <= Date.parse(until); time += DAY_MS) {
    const day = new Date(time);
    const label = day.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
    bars.push([label, rows.find(({ name }) => day.toISOString().startsWith(name))?.priced_usd ?? 0]);
  }
  return (
    <Card title="By day" about="UTC">
      <Bars by="day" bars={bars} />
      <details class="footer">
        <summary>
          <Icon name="chevron" /> As a table
        </summary>
        <ReportTable by="day" rows={rows} />
      </details>
    </Card>
  );
}

export function Breakdown({ by, rows }: CostReport): VNode {
  const sorted = rows.toSorted((a, b) => b.priced_usd - a.priced_usd);
  return (
    <Card title={`By ${by}`} about={rows.length > MOST_BARS && `The chart has the top ${String(MOST_BARS)}`}>
      <div class="breakdown">
        <Bars by={by} bars={sorted.slice(0, MOST_BARS).map(({ name, priced_usd }) => [name, priced_usd])} />
        <ReportTable by={by} rows={sorted} />
      </div>
    </Card>
  );
}
