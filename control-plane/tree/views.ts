import type { Task } from "../../proto/task.js";
import type { ChildView } from "../../proto/tree.js";
import type { Spend } from "../gateway/records.js";
import { progressOf } from "./schedule.js";
import type { Standing } from "./standing.js";

/** Each subtask, and then the children of earlier rounds, which were paid for too. */
export function viewChildren({ fanout, status }: Task, children: Standing[], spend: Map<string, Spend>): ChildView[] {
  if (!fanout) return [];
  const chosen = new Set(fanout.parts?.map(({ task }) => task));
  const view = (name: string, outcome: string, child: Standing | undefined): ChildView => {
    const { microUsd = 0 } = spend.get(child?.id ?? "") ?? {};
    return {
      name,
      id: child?.id ?? null,
      outcome,
      status: child?.status ?? null,
      phase: child?.phase ?? null,
      waiting_for: child?.waiting_for ?? null,
      route: child?.route ?? null,
      after: [],
      message: child?.message.replace(/\n.*/s, "") ?? "",
      lines: child?.lines ?? 0,
      cost_usd: microUsd === null ? null : microUsd / 1e6,
      chosen: chosen.has(child?.id ?? ""),
    };
  };
  const progress = progressOf(fanout, children);
  const current = progress.map(({ name, outcome, child, subtask: { input, problem } }) => {
    const never = outcome === "pending" && (status === "cancelled" || (chosen.size > 0 && !fanout.lead));
    return { ...view(name, never ? "dropped" : outcome, child), after: input.after, ...problem };
  });
  const present = new Set(progress.map(({ child }) => child));
  const earlier = children.filter((child) => !present.has(child));
  return [...current, ...earlier.map((child) => view(child.name, "replaced", child))];
}
