import type { VNode } from "preact";
import type { Phase, TaskView } from "../../proto/task.js";
import { between, duration } from "../format.js";
import { hasQuestion, isActive } from "../tasks/standing.js";
import { Mark, type Standing } from "../ui/badge.js";
import { Elapsed } from "../ui/time.js";

const PHASES: Record<Phase, string> = {
  resolve: "Resolve",
  preflight: "Preflight",
  classify: "Classify",
  recon: "Recon",
  plan: "Plan",
  plan_check: "Plan check",
  work: "Work",
  audit: "Audit",
  gate: "Gates",
  lead_review: "Review",
  final_check: "Final check",
  integrate: "Integrate",
};
const ORDER = Object.keys(PHASES) as Phase[];

const LOOKS = {
  passed: { tone: "good" },
  failed: { tone: "bad" },
  skipped: { tone: "plain" },
  running: { tone: "busy" },
  waiting: { tone: "warn" },
  asked: { tone: "warn", icon: "question" },
  ahead: { tone: "plain", icon: "ring" },
} satisfies Record<string, Omit<Standing, "label">>;

/** A phase shows its latest outcome, and its time over all attempts. */
export function Timeline({ task }: { task: TaskView }): VNode {
  const now = ORDER.indexOf(task.phase);
  const open = isActive(task) ? "running" : hasQuestion(task) ? "asked" : task.waiting_for && "waiting";
  return (
    <ol class="timeline card" aria-label="Phases">
      {ORDER.map((phase, index) => {
        const records = task.phases.filter((record) => record.phase === phase);
        const look = (index === now ? open : null) ?? (index > now ? null : records.at(-1)?.outcome) ?? "ahead";
        const ms = records.reduce((sum, each) => sum + between(each.started_at, each.ended_at), 0);
        const rounds = records.length > 1 ? `, ${String(records.length)}\u00a0runs` : "";
        return (
          <li key={phase} class={look} aria-current={index === now ? "step" : undefined}>
            <Mark {...LOOKS[look]} />
            <span>{PHASES[phase]}</span>
            <small>
              {look === "running" && <Elapsed since={task.phases.at(-1)?.ended_at ?? task.created_at} />}
              {["waiting", "asked", "skipped", "failed"].includes(look) && look}
              {look === "passed" && (ms < 50 ? "passed" : duration(ms) + rounds)}
            </small>
          </li>
        );
      })}
    </ol>
  );
}
