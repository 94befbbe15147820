import { describeFinding } from "../../proto/delta.js";
import { stillNeeded } from "../../proto/quorum.js";
import { Failure } from "../../proto/status.js";
import { isActive, type TaskView } from "../../proto/task.js";
import { clip, count, visible } from "../../proto/text.js";
import { cost, oneLine, standing } from "../render/task.js";
import { answerOf, describeFile, describeGateRun, describeReview, type Evidence, type Part } from "./evidence.js";
import { pageOf } from "./pages.js";
import { asData, lines, splitNextStep, use, withTools } from "./wording.js";

const MOST = { files: 12, findings: 5, line: 200, cause: 1500 };

/** An answer comes with it, unless it is one of several. A diff never does. */
export function describeTask(task: TaskView, { alone = true } = {}): string {
  if (isActive(task)) return lines(headline(task), alone && `Next: ${nextStep(task)}`);
  if (task.answer && task.status === "ok" && !task.approval && alone && !awaitsSignOff(task)) {
    return lines(headline(task), describePage(task, "answer", answerOf(task)));
  }
  const facts = factsOf(task);
  return lines(headline(task), facts && asData(facts), `Next: ${nextStep(task, { unread: true })}`);
}

export function headline(task: TaskView): string {
  const { id, worker, attempt, reviewer, answers, kind } = task;
  const state = isActive(task)
    ? `still running (${standing(task)})`
    : awaitsSignOff(task)
      ? "waiting for sign-off"
      : standing(task);
  const work = [answers && kind, `by ${worker.route}`, attempt > 1 && `on attempt ${String(attempt)}`].filter(Boolean);
  const parts = [work.join(" "), reviewer && `reviewer ${reviewer.route}`, cost(task)].filter(Boolean);
  const delay = task.delayed || task.queue_reason ? ` ${visible(clip(oneLine(task.message), MOST.line))}` : "";
  return `Task ${id}: ${state}; ${parts.join(", ")}.${delay}`;
}

/** What the caller has not been told yet. Whatever is left out is counted, and said to be in `details`. */
function factsOf(task: TaskView): string {
  const { files, gates, push, status, patch_changed, reviews, id } = task;
  if (status === "ok" && (task.approval ?? awaitsSignOff(task))) {
    return lines(push && `branch ${push.branch}`, push?.pull_request?.url, ...task.warnings);
  }
  const rest = `the rest: ${use("read", { id, part: "details" })}`;
  const some = (items: string[], most: number, noun: string): string[] => [
    ...items.slice(0, most).map((item) => clip(oneLine(item), MOST.line)),
    ...(items.length > most ? [`and ${count(items.length - most, `more ${noun}`)}; ${rest}`] : []),
  ];
  // A refusal's own message lists what was refused.
  const findings = status === "scope_violation" ? [] : task.findings;
  const review = reviews.at(-1);
  const cause =
    status === "ok"
      ? review?.decision === "revise" && describeReview(review)
      : withTools(splitNextStep(task.message).cause);
  return lines(
    ...some(files.map(describeFile), MOST.files, "file"),
    ...gates.map((gate) =>
      clip(describeGateRun({ ...gate, argv: gate.argv.map((word) => clip(word, 80)) }), 2 * MOST.line),
    ),
    ...some(
      findings.map((finding) => `${finding.severity}: ${describeFinding(finding)}`),
      MOST.findings,
      "finding",
    ),
    patch_changed !== null && `After the refresh, the patch ${patch_changed ? "has changed" : "has the same lines"}.`,
    ...task.warnings,
    cause && (cause.length > MOST.cause ? `${clip(cause, MOST.cause)}\n${rest}` : cause),
  );
}

/** The binding is shown here alone: with the end of the change or answer that it binds. */
export function describePage(task: TaskView, part: Part, { name, text }: Evidence, cursor?: string): string {
  const { id, binding } = task;
  const page = pageOf(name, text, cursor);
  if (!page) {
    const message = `That cursor is not one of the current ${name}, which may have changed.`;
    throw new Failure("needs_context", `${message}\nNext: start again with ${use("read", { id, part })}`);
  }
  const body = `${name}, page ${String(page.number)} of ${String(page.of)}:\n${asData(page.text)}`;
  if (page.next) return `${body}\nNext: ${use("read", { id, part, cursor: page.next })}`;
  const open = binding !== null && !task.approval && !isActive(task) && !awaitsSignOff(task);
  if (!open || (part !== "diff" && part !== "answer")) {
    return `${body}\nNext: ${nextStep(task, { unread: part !== "answer" })}`;
  }
  const optional = task.answers && !task.waiting_for && task.status === "ok";
  const next = optional
    ? `it needs no verdict; ${nextStep(task)}`
    : 'verdict: "approve" with this binding, or "revise" with a message';
  return `${body}\nBinding: ${binding}\nNext: ${next}`;
}

/** The lead has approved, and only people are awaited. */
function awaitsSignOff(task: TaskView): boolean {
  return task.waiting_for === "approval" && task.phase === "final_check" && stillNeeded(task).length > 0;
}

function nextStep(task: TaskView, { unread = false } = {}): string {
  const { id, waiting_for, remote, status } = task;
  if (isActive(task)) return use("wait", { ids: [id] });
  if (status === "ok" && awaitsSignOff(task)) {
    const people = visible(stillNeeded(task).join(", and "));
    return `tell the user that ${people} must sign it off in person, with countersign approve ${id}; after that, ${use("wait", { ids: [id] })}`;
  }
  if (status === "ok" && waiting_for === "apply") {
    return remote ? `${use("apply", { id, to: "pull_request" })}, or to "branch"` : use("apply", { id });
  }
  if (status === "ok" && (waiting_for === "approval" || (task.answer && unread && !task.approval))) {
    return use("read", { id });
  }
  return visible(splitNextStep(task.message).next ?? "nothing; tell the user how it ended");
}
