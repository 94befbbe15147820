import { EXIT_CODES } from "../../proto/status.ts";
import { code, page, table } from "./markdown.mjs";

const CAUSES = {
  ok: "It is done, is running, or waits for you",
  needs_context:
    "A bad flag or file, no gate, a gate's program missing, a failed set-up, an empty delta, a question, `apply` without approval",
  provider_unavailable: "A missing or rejected key, an outage, a retired model or spent quota, with no route left",
  reviewer_unavailable: "No independent reviewer can be named, reached or identified",
  sandbox_unavailable:
    "No engine, an unreachable registry, a full queue, or a limit on memory, disk, output or delta size",
  transport_error: "A cut stream, a worker that failed, a reply that is no verdict, a server that does not answer",
  gate_failed:
    "Every [attempt](../routing.md#when-a-task-moves) was red, a red gate after a refresh, or an answer that failed its checks",
  scope_violation: "A path that is out of scope, protected or unsafe, or a finding that policy refuses",
  review_revise: "The reviewer sent back the plan, or the change for the last time",
  approval_stale: "A binding that is not the current one, or a receipt that does not verify",
  destination_changed: "The checkout differs from the snapshot, a refresh conflicts, or a branch has moved",
  budget_exceeded: "A [budget](../costs.md#budgets) has no room for the next call",
  cancelled: "The task was cancelled",
  timeout: "The worker's deadline or idle timeout",
};

export function statusesPage() {
  const rows = Object.entries(EXIT_CODES).map(([status, exit]) => {
    if (!CAUSES[status]) throw new Error(`Give the causes of ${status} in scripts/docs/statuses.mjs.`);
    return [String(exit), code(status), CAUSES[status]];
  });
  return page(
    "Statuses and exit codes",
    "proto/status.ts and scripts/docs/statuses.mjs",
    "A task, a command and a failed HTTP request each have one of these as their `status`.",
    table(["Exit", "Status", "Cause"], rows),
    "The exit code follows the printed status, so `show` of a failed task, and `cancel` itself, exit with that task's code.\nCtrl-C exits with 130.",
  );
}
