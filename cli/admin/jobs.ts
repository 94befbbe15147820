import type { Job } from "../../proto/fleet.js";
import { clip } from "../../proto/text.js";
import { renderTable } from "../table.js";

export function ago(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const units = [
    ["d", 86_400],
    ["h", 3600],
    ["m", 60],
  ] as const;
  const [unit, length] = units.find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${String(Math.floor(seconds / length))}${unit} ago`;
}

/** With `why`, a last column says what each waits for. */
export function renderJobs(jobs: Job[], { why = false } = {}): string {
  return renderTable([
    ["TASK", "KIND", "USER", "REPOSITORY", "ROUTE", "PRIORITY", "SINCE", "GOAL", why ? "WHY IT WAITS" : ""],
    ...jobs.map(({ task, kind, user, repository, route, priority, since, goal, reason }) => [
      task,
      kind,
      user,
      repository,
      route ?? "-",
      priority,
      ago(since),
      clip(goal, 30),
      why ? (reason ?? "For a free slot.") : "",
    ]),
  ]);
}
