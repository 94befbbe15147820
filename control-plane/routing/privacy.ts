import { shortName } from "../../proto/access.js";
import type { ServerConfig } from "../../proto/config.js";
import type { Finding } from "../../proto/delta.js";
import { distinct } from "../../proto/distinct.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import { POLICY_FILE } from "../../proto/policy.js";
import { findingsOf, type Task } from "../../proto/task.js";
import { serverLimits } from "./limits.js";

// Gates run a worker's code beside the private files. It could print them in any encoding, so no filter would do:
// a model that is not cleared gets nothing that came out of a gate.

export const WITHHELD = "Its output is withheld, since it ran beside private files.";

/** A part's gates lack the files that its ancestors hide, so only private ones count. */
export function withholdsOutput({ withheld = [], parent }: Task): boolean {
  const hidden = parent?.bounds ? [POLICY_FILE, ...parent.bounds.hidden] : [];
  return withheld.some((pattern) => !hidden.includes(pattern));
}

export function findingsForModels(task: Task): Finding[] {
  const all = findingsOf(task);
  if (!withholdsOutput(task)) return all;
  const reason = "has a test, whose name is withheld, that failed or did not run";
  return distinct(
    all.map((found) =>
      task.delta?.findings.includes(found) ? found : { ...found, file: "(a gate)", line: null, reason },
    ),
  );
}

/** Why only a cleared provider may serve the task, by today's configuration, which can be stricter than it was routed under. */
export function exposureOf(config: ServerConfig, task: Task): string | undefined {
  const { routing, purpose, attached = [], withheld = [] } = task;
  if (routing?.private) return "the task is private";
  const { private: paths = [] } = purpose === "canary" ? {} : serverLimits(config, shortName(task.repository_name));
  if (paths.includes(".")) return "the repository is now private";
  const path =
    attached.length > 0
      ? attached.find(pathMatcher(paths, { broad: true }))
      : paths.find((each) => !withheld.includes(each));
  return path && `${path} is now private`;
}
