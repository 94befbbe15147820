import { describeFinding } from "../../proto/delta.js";
import { describeGate } from "../../proto/gate.js";
import type { Predicate } from "../../proto/receipt.js";
import type { Receipt } from "../../proto/receipt-envelope.js";
import { describeApproval, describeParty, describeQuorums, describeReview } from "../../proto/receipt-text.js";
import { visible } from "../../proto/text.js";
import { amount } from "../render/units.js";

const LABEL_WIDTH = 10;

/** What a receipt says, a fact to a line. */
export function renderReceipt({ statement: { predicate }, digest, keyId }: Receipt, commit?: string): string {
  const { mode, mode_reason, cost, ledger } = predicate;
  const edits = predicate.snapshot_is_base ? "" : ", with other changes on top that this receipt does not cover";
  const rows: Record<string, string[]> = {
    Commit: commit === undefined ? [] : [commit],
    Task: [predicate.task],
    Mode: [mode_reason === null ? mode : `${mode}, because ${mode_reason}`],
    Binding: [predicate.binding],
    Base: [(predicate.base_commit ?? "no commit") + edits],
    Tree: [predicate.result_tree],
    Answer: predicate.answer ? [`${predicate.answer.kind}, ${predicate.answer.sha256}`] : [],
    Lead: [describeParty(predicate.lead)],
    Caller: predicate.started_by ? [describeParty(predicate.started_by)] : [],
    Revised: predicate.revised_by?.map((name) => `by ${name}`) ?? [],
    Worker: describeWorker(predicate),
    Parts: predicate.parts?.map(({ name, route, task }) => `${name}, by ${route}, in task ${task}`) ?? [],
    Gates: predicate.gates.map(
      ({ outcome, argv, cwd = "." }) => `${outcome}: ${argv ? describeGate({ argv, cwd }) : "a hidden gate"}`,
    ),
    Findings: predicate.findings.length > 0 ? predicate.findings.map(describeFinding) : ["none"],
    Unread: predicate.unread,
    Reviews: predicate.reviews.map(describeReview),
    Approved: predicate.approvals.map((each) => `${each.at} by ${describeApproval(each)}`),
    Required: describeQuorums(predicate),
    Cost: [amount(cost.micro_usd === null ? null : cost.micro_usd / 1e6, cost.estimated)],
    Ledger: [`entry ${String(ledger.seq)}, ${ledger.hash}`],
    Receipt: [digest],
    Key: [keyId],
  };
  // A line break in a file's name or a command must not start what looks like a line of ours.
  const lines = Object.entries(rows).flatMap(([label, values]) =>
    values.map((value, index) => (index === 0 ? label : "").padEnd(LABEL_WIDTH) + value.replaceAll("\n", "\\n")),
  );
  return visible(lines.join("\n"));
}

function describeWorker({ authored, worker, worker_models }: Predicate): string[] {
  if (authored) return ["none: the lead wrote the change"];
  const answers = worker_models.map(({ served, observed_fingerprint }) =>
    observed_fingerprint === null
      ? `answered by ${served ?? "a model that gave no name"} (unidentified)`
      : `answered by ${observed_fingerprint} (observed)`,
  );
  return [worker ? `${worker.route} (${worker.agent})` : "those of its parts", ...answers];
}
