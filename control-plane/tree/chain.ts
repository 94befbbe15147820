import { describeActor } from "../../proto/actor.js";
import type { DryRun } from "../../proto/api.js";
import type { ServerConfig } from "../../proto/config.js";
import { listSome } from "../../proto/text.js";
import { isLed } from "../../proto/tree.js";
import type { Resolved } from "../tasks/intake/brief.js";
import { teamOf } from "./rank.js";

/** Who would do what in a task that fans out. */
export function chainOf(config: ServerConfig, { brief, children = [] }: Resolved): DryRun["chain"] {
  const { fanout, route, reviewer, created_by } = brief;
  if (!fanout) return [];
  const lead = isLed(brief)
    ? [
        { role: "lead", routes: [String(route?.name)], note: `${String(route?.rung)}: plans, dispatches and approves` },
        { role: "workers", routes: teamOf(config, brief).map(({ name }) => name), note: "as the lead chooses" },
      ]
    : [{ role: "lead", routes: [], note: `you: ${describeActor(created_by)}` }];
  const subtasks = children.map(({ brief: child }, index) => {
    const { after = [], allowed_paths } = fanout.subtasks[index]?.input ?? {};
    const notes = [
      allowed_paths && `in ${listSome(allowed_paths, 3)}`,
      after.length > 0 && `after ${listSome(after, 5)}`,
    ];
    return {
      role: String(child.parent?.name),
      routes: [String(child.route?.name)],
      note: notes.filter(Boolean).join(", "),
    };
  });
  const review = reviewer
    ? [{ role: "reviewer", routes: [reviewer.route], note: "checks the plan and the whole change" }]
    : [];
  return [...lead, ...subtasks, ...review];
}
