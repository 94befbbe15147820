import { distinct } from "../../proto/distinct.js";
import { describeQuorum } from "../../proto/quorum.js";
import type { Resolved } from "../tasks/intake/brief.js";
import { unstarted } from "../tasks/lifecycle.js";
import { pendingQuorums, pendingSignOffs } from "./authority.js";

/** Who would have to approve a task that has not started, apart from its lead and its reviewer. */
export function forecastApprovers({ brief, authored, children = [] }: Resolved): string[] {
  if (brief.fanout?.strategy === "separate") {
    return children.flatMap((child) =>
      forecastApprovers({ ...child, brief: { ...child.brief, member_of: brief.member_of } }).map(
        (who) => `${String(child.brief.parent?.name)}: ${who}`,
      ),
    );
  }
  const task = unstarted(brief, authored && { ...authored.summary, invocation: "" });
  return distinct([
    ...pendingSignOffs(task).map((names) => names.join(" or ")),
    ...pendingQuorums(task).map(({ quorum }) => `${describeQuorum(quorum)}, because of ${quorum.source}`),
  ]);
}
