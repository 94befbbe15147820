import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from "chart.js";
import { clip, visible } from "../../proto/text.js";
import { usd } from "../format.js";

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip);

export type Bar = [label: string, usd: number];

/** The canvas's own style gives the colours. Returns what takes the chart away. */
export function drawBars(canvas: HTMLCanvasElement, bars: Bar[], sideways: boolean): () => void {
  const { color, borderTopColor, outlineColor, fontFamily } = getComputedStyle(canvas);
  Chart.defaults.font.family = fontFamily;
  const names = {
    grid: { display: false },
    border: { color: borderTopColor },
    ticks: { color, maxRotation: 0, autoSkipPadding: sideways ? 0 : 24 },
  };
  const amounts = {
    beginAtZero: true,
    grid: { color: borderTopColor },
    border: { display: false },
    ticks: { color, maxTicksLimit: 5, maxRotation: 0, callback: (value: string | number) => usd(Number(value)) },
  };
  const chart = new Chart(canvas, {
    type: "bar",
    data: {
      labels: bars.map(([label]) => clip(visible(label), 22)),
      datasets: [
        {
          data: bars.map(([, value]) => value),
          backgroundColor: outlineColor,
          borderRadius: 3,
          maxBarThickness: sideways ? 18 : 32,
        },
      ],
    },
    options: {
      indexAxis: sideways ? "y" : "x",
      animation: false,
      maintainAspectRatio: false,
      scales: sideways ? { x: amounts, y: names } : { x: names, y: amounts },
      plugins: { tooltip: { displayColors: false, callbacks: { label: ({ raw }) => usd(Number(raw)) } } },
    },
  });
  return () => chart.destroy();
}
