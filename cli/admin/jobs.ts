import type { Job } from "../../proto/fleet.js";
import { clip } from "../../proto/text.js";
import { renderTable } from "../render/table.js";
import { ago } from "../render/units.js";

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
