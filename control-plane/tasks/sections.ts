import { describeGate, describeGateOutcome, describeOnSnapshot } from "../../proto/gate.js";
import type { Review } from "../../proto/review.js";
import type { Task } from "../../proto/task.js";
import type { TaskSpec } from "../../proto/task-spec.js";
import { bullets, fenced, type Section } from "../../proto/text.js";
import { WITHHELD, withholdsOutput } from "../routing/privacy.js";

// The parts that several models are told alike: a worker, one that only reads, a lead and a reviewer.

export function goalSections(spec: TaskSpec): Section[] {
  return [
    ["Goal", spec.goal],
    ["Plan", spec.plan],
    ["Acceptance criteria", bullets(spec.acceptance_criteria)],
    ["Constraints", bullets(spec.constraints)],
    ["Out of scope", bullets(spec.out_of_scope)],
  ];
}

export function specSections({ kind, spec }: Task): Section[] {
  return [["How this kind of task is done", kind?.prompt], ...goalSections(spec), ["Risks", bullets(spec.risks ?? [])]];
}

export function listScope({ allowed_paths }: TaskSpec): string {
  return bullets(allowed_paths.map((path) => (path === "." ? "the whole repository" : path)));
}

export function fromReviewer(returns: Review[]): string {
  return returns.map(({ message, requested_changes }) => `${message}\n\n${bullets(requested_changes)}`).join("\n\n");
}

export function fromLead({ revisions }: Task): string {
  return revisions
    .map(({ question, message }) => (question ? `You asked: ${question}\nAnswer: ${message}` : message))
    .join("\n\n");
}

export function redGate(task: Task): string | undefined {
  const gate = task.verification?.gates.find(({ outcome }) => outcome !== "passed");
  if (gate?.hidden) return "A hidden gate failed. Check your change against the goal and each of the criteria.";
  if (gate && withholdsOutput(task)) {
    return `\`${describeGate(gate)}\` failed. ${WITHHELD} Run it here to see what you can.`;
  }
  return (
    gate &&
    `\`${describeGate(gate)}\` ${describeGateOutcome(gate)}.${describeOnSnapshot(gate)} Its output:\n\n${fenced(gate.output)}`
  );
}

/** Models or authors wrote it, so it is fenced. */
export function materialOf({ material = [] }: Task): Section[] {
  return material.map(({ title, text }) => [title, fenced(text)]);
}
