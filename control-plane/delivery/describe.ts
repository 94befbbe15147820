import type { TaskDetail } from "../../proto/api.js";
import { describeFinding } from "../../proto/delta.js";
import { describeGateOutcome, describeOpenly } from "../../proto/gate.js";
import type { Receipt } from "../../proto/receipt-envelope.js";
import { describeApproval, describeQuorums, describeReview } from "../../proto/receipt-text.js";
import type { Predicate } from "../../proto/receipt.js";
import type { Review } from "../../proto/review.js";
import { clip, count } from "../../proto/text.js";
import { formatUsd } from "../../proto/usage.js";
import type { Approved } from "./approved.js";
import { inert } from "./inert.js";

// What a commit and a pull request say. Whatever we did not write ourselves goes through `inert`.

const TITLE_LENGTH = 72;
/** Seven sections of this length stay under GitHub's 65,536 characters, with room for what people add. */
const SECTION_LENGTH = 8000;
const START = "<!-- countersign: this part is rewritten at each push -->";
const END = "<!-- countersign: end -->";

export function title(goal: string): string {
  return inert((/.+/.exec(goal.trim())?.[0] ?? "").replace(/\s+/g, " ").trim(), TITLE_LENGTH);
}

export function commitMessage({ task, approval }: Approved, receipt?: Receipt): string {
  const subject = title(task.spec.goal);
  const goal = inert(task.spec.goal, SECTION_LENGTH);
  const rest = `${goal}\n`.startsWith(`${subject}\n`) ? goal.slice(subject.length).replace(/^\n+/, "") : goal;
  // Indented, so that git takes no line of it for a trailer or for the start of a patch.
  const body = rest === "" ? [] : [rest.replace(/^(?=.)/gm, "    ")];
  const signed = receipt?.statement.predicate;
  const approvers = signed?.quorums ? signed.approvals : [approval];
  const trailers = [
    `Countersign-Task: ${task.id}`,
    `Countersign-Binding: ${approval.binding}`,
    ...approvers.map(({ by }) => `Countersign-Approved-By: ${inert(by.name, 200)} (${by.kind})`),
    ...(receipt ? [`Countersign-Receipt: ${receipt.digest}`] : []),
  ];
  return [subject, ...body, trailers.join("\n")].join("\n\n");
}

export function describeChange(
  { task, approval, evidence, base }: Approved,
  detail: TaskDetail,
  commit: string,
  unmet: string[],
  receipt?: Receipt,
): string {
  const signed = receipt?.statement.predicate;
  const goal = [
    task.spec.goal,
    ...task.spec.acceptance_criteria.map((criterion) => `Accepted if: ${criterion}`),
    ...task.revisions.map(({ message }, index) => `Revision ${String(index + 1)}: ${message}`),
  ];
  const gates = evidence.gates.map(
    (gate) =>
      `${gate.hidden ? gate.outcome : describeGateOutcome(gate)} in ${(gate.duration_ms / 1000).toFixed(1)}s: ${clip(describeOpenly(gate), 300)}`,
  );
  const findings = evidence.findings.map(describeFinding);
  const sections = [
    section("Goal", goal.join("\n\n")),
    section("Gates", gates.join("\n")),
    unmet.length > 0 && section("Required by the default branch, and not checked", unmet.join("\n")),
    findings.length > 0 ? section("Findings", findings.join("\n")) : "### Findings\n\nNone.",
    signed?.reviews.length && section("Reviews", describeReviews(signed, task.reviews ?? [])),
    section("Models and cost", describeSpend(detail), 2000),
    task.worker_summary && section("The worker's own account, which is no evidence", task.worker_summary),
    section(
      "Approval",
      [
        `Task: ${task.id}`,
        `Approved by: ${approval.by.name} (${approval.by.kind}) at ${approval.at}, in ${task.mode} mode`,
        ...(signed?.approvals ?? []).map((each) => `Signed off by: ${describeApproval(each)} at ${each.at}`),
        ...(signed ? describeQuorums(signed) : []).map((quorum) => `Required: ${quorum}`),
        `Binding: ${approval.binding}`,
        ...(receipt ? [`Receipt: ${receipt.digest}`] : []),
        `Commit: ${commit}`,
        `Base: ${base}`,
      ].join("\n"),
      4000,
    ),
  ];
  return [START, ...sections.filter(Boolean), END].join("\n\n");
}

/** Puts our part into a pull request's description, and keeps what people wrote around it. */
export function mergeDescription(existing: string, ours: string): string {
  const [start, end] = [existing.indexOf(START), existing.lastIndexOf(END)];
  if (start >= 0 && end > start) return existing.slice(0, start) + ours + existing.slice(end + END.length);
  return existing.trim() ? `${existing.trimEnd()}\n\n${ours}` : ours;
}

function section(heading: string, text: string, length = SECTION_LENGTH): string {
  return `### ${heading}\n\n\`\`\`text\n${inert(text, length)}\n\`\`\``;
}

/** Newest first, so that a cut never takes the verdict that counts. A void review's message can name the server's files. */
function describeReviews({ reviews }: Predicate, stored: Review[]): string {
  const described = reviews.map((review, index) => {
    const { message = "", requested_changes = [] } = (review.decision && stored[index]) ?? {};
    const words = clip([message, ...requested_changes].join("\n"), 1500).replace(/^/gm, "  ");
    return `${describeReview(review)}\n${words}`.trimEnd();
  });
  return described.reverse().join("\n");
}

function describeSpend(task: TaskDetail): string {
  const { worker, authored, model_calls: calls, cost_usd, cost_estimated, strategy, children } = task;
  const role = strategy === "lead" ? "Lead" : "Worker";
  const parts = children.filter(({ chosen }) => chosen && strategy !== "best_of");
  const routes = [...new Set(parts.map(({ route }) => route))].join(", ");
  const models = [...new Set(calls.flatMap((call) => call.answering_model ?? []))];
  // With its sign, an amount such as $1 would be broken up as a reference to a GitLab snippet.
  const cost = cost_usd === null ? "unknown" : `${cost_estimated ? "up to " : ""}${formatUsd(cost_usd).slice(1)} USD`;
  return [
    authored
      ? "Worker: none; the lead wrote the change"
      : (strategy !== "batch" || task.invocations.some(({ kind }) => kind === "worker")) &&
        `${role}: ${worker.route} (${[worker.agent, worker.model].filter(Boolean).join(", ")})`,
    parts.length > 0 && `Written in ${count(parts.length, "subtask")}, by ${routes}`,
    (children.length === 0 || calls.length > 0) &&
      `Answered by${children.length > 0 ? ", apart from its subtasks" : ""}: ${models.join(", ") || "no model"}, in ${count(calls.length, "call")}`,
    `Cost: ${cost}`,
  ]
    .filter(Boolean)
    .join("\n");
}
