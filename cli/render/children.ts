import type { TaskView } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import type { ChildView } from "../../proto/tree.js";
import { renderTable } from "./table.js";
import { amount } from "./units.js";

const FIRST = ["asking", "failed", "running", "blocked"];

export function stateOfChild(
  { outcome, status, phase, waiting_for, chosen }: ChildView,
  strategy: string | null,
): string {
  if (outcome === "running") return `running: ${String(phase)}`;
  if (outcome === "failed") return status ?? outcome;
  if (chosen && strategy === "best_of") return "chosen";
  return waiting_for ? `waiting for ${waiting_for}` : outcome;
}

/** With more than `most`, those that need attention are the ones that are shown. */
export function renderChildren({ children, strategy }: TaskView, most = Infinity): string[] {
  if (children.length === 0) return [];
  const rank = ({ outcome }: ChildView): number => (FIRST.includes(outcome) ? FIRST.indexOf(outcome) : FIRST.length);
  const shown = new Set(children.toSorted((a, b) => rank(a) - rank(b)).slice(0, most));
  const rows = children
    .filter((child) => shown.has(child))
    .map((child) => [
      clip(child.name, 40),
      child.id ?? "",
      stateOfChild(child, strategy),
      child.route ?? "",
      child.lines > 0 ? String(child.lines) : "",
      child.id === null ? "" : amount(child.cost_usd, false),
    ]);
  const table = renderTable([["SUBTASK", "ID", "STATE", "ROUTE", "LINES", "COST"], ...rows]).split("\n");
  return [...table, ...(shown.size < children.length ? [`In all: ${tally(children)}`] : [])].map((line) => `  ${line}`);
}

export function tally(children: ChildView[]): string {
  const outcomes = children.map(({ outcome }) => outcome);
  return [...new Set(outcomes)]
    .map((outcome) => `${String(outcomes.filter((each) => each === outcome).length)} ${outcome}`)
    .join(", ");
}
