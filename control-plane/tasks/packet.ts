import { SIDES } from "../../git/merge.js";
import { describeFinding, type Finding } from "../../proto/delta.js";
import { describeGate, isHidden } from "../../proto/gate.js";
import { QUESTION_MARKER } from "../../proto/invocation.js";
import { wantsAnswer } from "../../proto/kind.js";
import { POLICY_FILE } from "../../proto/policy.js";
import type { Task } from "../../proto/task.js";
import { bullets, fenced, sections } from "../../proto/text.js";
import { writeInquiry } from "../answers/packet.js";
import { unseenMatcher } from "../repos/hidden.js";
import { returnsOf } from "../review/authority.js";
import { findingsForModels, WITHHELD, withholdsOutput } from "../routing/privacy.js";
import { fromLead, fromReviewer, listScope, materialOf, redGate, specSections } from "./sections.js";

/** All that a worker is told. Each attempt starts a new agent, so a packet stands alone. */
export function writePacket(task: Task, instructions: string): string {
  const { spec, policy } = task;
  if (task.purpose === "canary") return `${spec.goal}\n`;
  if (task.kind && wantsAnswer(task)) return writeInquiry(task, task.kind, instructions);
  const hidden = unseenMatcher(task);
  return sections([
    ...specSections(task),
    [
      "Allowed paths",
      `${listScope(spec)}\n\n` +
        `A change to any other path rejects all of your work, so delete scratch files or keep them in /tmp. ` +
        `Never change: ${[POLICY_FILE, ...policy.protect.filter((path) => !hidden(path))].join(", ")}.`,
    ],
    ...materialOf(task),
    ["Gates", gates(task)],
    ["Environment", environment(task)],
    [
      "Private files",
      withholdsOutput(task) &&
        "Some files are private, and are left out of your copy. The gates have them. Do not recreate or replace them.",
    ],
    ["The repository's own instructions", instructions && fenced(instructions)],
    [
      "Earlier work",
      task.delta?.files.length
        ? "An earlier attempt's changes are in the working tree, staged against HEAD. Continue from them, or undo what is wrong."
        : null,
    ],
    ["Conflicts", conflicts(task)],
    ["Refused changes", findings(task, "refuse")],
    ["Notes on the earlier changes", findings(task, "flag")],
    [
      "Why the last attempt did not reach the gates",
      task.setback && (withholdsOutput(task) ? WITHHELD : fenced(task.setback)),
    ],
    ["The last gate run", redGate(task)],
    ["From the reviewer", fromReviewer(returnsOf(task))],
    ["From the lead", fromLead(task)],
    ["Rules", RULES],
  ]);
}

const ADDING_A_DEPENDENCY =
  "To add a dependency, write its name and a version from its registry in the manifest, such as package.json, and leave the lock file alone. It is installed after you finish, so the gates have it though you do not.";

const RULES = bullets([
  "The repository is in the current folder. There is no network, so nothing can be installed.",
  "Weaken no test: do not delete, skip or loosen one, and do not special-case one in the code.",
  "Change nothing else: only what the goal needs. Leave your changes in the working tree; files that git ignores are discarded.",
  `If the goal is unclear, or cannot be met within these rules, stop and ask. That is a good outcome. To ask, end your reply with a line that starts with ${QUESTION_MARKER} followed by your question.`,
  "Otherwise end with a few sentences on what you changed.",
]);

const HIDDEN_GATES =
  "Your change must pass hidden checks, which you cannot see or run. You will learn only whether they passed.";

function gates({ spec, route }: Task): string {
  const shown = spec.gates.filter((gate) => !isHidden(gate));
  const advice =
    route?.tools === "all" ? "Run them yourself before you finish." : "You have no shell, so you cannot run them.";
  const list = `${bullets(shown.map(describeGate))}\n\nThese must pass on your change, in a fresh copy of the repository. ${advice}`;
  return [...(shown.length > 0 ? [list] : []), ...(spec.gates.some(isHidden) ? [HIDDEN_GATES] : [])].join("\n\n");
}

function environment(task: Task): string | undefined {
  if (!task.environment) return undefined;
  const { steps, services, origin } = task.environment;
  return bullets([
    ...(steps.length > 0 ? ["The repository's dependencies are installed."] : []),
    ...(origin.folders.length > 0 ? [ADDING_A_DEPENDENCY] : []),
    ...services.map(({ name }) => `The service ${name} is running on localhost, with no data in it.`),
  ]);
}

function conflicts(task: Task): string | undefined {
  const { resolving: all = [], verification } = task;
  const hidden = unseenMatcher(task);
  const resolving = all.filter(({ path }) => !hidden(path));
  // Once the gates have run on the new snapshot, the conflicts are settled.
  if (resolving.length === 0 || verification) return undefined;
  const sides = `Between conflict markers, "${SIDES.ours}" is the repository's side and "${SIDES.theirs}" is the earlier work's.`;
  const files = bullets(resolving.slice(0, 100).map(({ path, reason }) => `${path}: ${reason}`));
  return `The repository has moved on, and the earlier work did not merge with it here:\n\n${files}\n\n${sides} Keep what both meant, and leave no marker.`;
}

function findings(task: Task, severity: Finding["severity"]): string {
  const found = findingsForModels(task).filter((finding) => finding.severity === severity);
  return bullets(found.slice(0, 100).map(describeFinding));
}
