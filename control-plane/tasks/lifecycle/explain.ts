import type { Actor } from "../../../proto/actor.js";
import { describeFinding, UNTRIED_INPUT, type Finding } from "../../../proto/delta.js";
import type { Push } from "../../../proto/forge.js";
import { describeGate, describeGateOutcome, describeOnSnapshot, type GateRecord } from "../../../proto/gate.js";
import type { Outcome } from "../../../proto/invocation.js";
import { wantsAnswer } from "../../../proto/kind.js";
import { splitNext, type FailureStatus } from "../../../proto/status.js";
import { findingsOf, isActive, stateOf, type ConflictedFile, type Task } from "../../../proto/task.js";
import { clip, count, lastLines, listSome } from "../../../proto/text.js";
import { isLed, isPart } from "../../../proto/tree.js";
import type { Ending } from "../../endings.js";
import { finalApproval } from "../../review/authority.js";
import { awaited, lastReturn, nextApprover } from "../../review/explain.js";
import { kept, revise } from "../next-steps.js";

// What the lifecycle says to people: what happened, to what, and the next command.

const WHAT_A_SANDBOX_HOLDS =
  "A sandbox has the tools of its image and what set-up installs, not your own node_modules. Both are set in .countersign.yaml.";

export const QUEUED = "Waiting for a runner.";
export const CHILDREN_AT_WORK = "Its subtasks are running.";
export const BENCH_PASSED = "The gates passed. The task was for a benchmark, so its change cannot be approved.";
export const STALE_REPORT: Ending = { status: "transport_error", message: "That invocation no longer counts." };
export const RUNNER_DECIDES_NOTHING: Ending = { status: "needs_context", message: "A runner cannot decide on a task." };

export const NOTHING_AUTHORED: Ending = {
  status: "needs_context",
  message:
    "The checkout does not differ from its base, so there is nothing to submit. Files that git ignores do not count.\nNext: make the change; if it is committed, name its base with --ref",
};

function agentOf(task: Task): string {
  return isLed(task) ? "lead" : "worker";
}

export function running(task: Task): string {
  if (task.phase === "audit") return "Set-up is installing the changed dependencies.";
  if (isLed(task) && task.phase !== "gate") {
    return `The lead, ${String(task.route?.name)}, is ${task.phase === "plan" ? "planning" : "reviewing"}.`;
  }
  return task.phase === "work"
    ? `${String(task.route?.name)} is on attempt ${String(task.attempt)}.`
    : "The gates are running.";
}

export function waiting(task: Task, waitingFor: "approval" | "apply"): string {
  const { id, binding, snapshot, delta } = task;
  const replay =
    delta?.patch_changed === undefined
      ? ""
      : ` The patch ${delta.patch_changed ? "has changed" : "adds and removes the same lines as before"}.`;
  const untried = delta?.findings.filter(({ reason }) => reason === UNTRIED_INPUT).map(({ file }) => file) ?? [];
  const caveat = untried.length > 0 ? ` Their environment was made without the change to ${listSome(untried, 5)}.` : "";
  const flags = findingsOf(task).length;
  const flagged = flags > 0 ? ` The audit raised ${count(flags, "flag")}, which your approval accepts.` : "";
  const countersigned = finalApproval(task)?.fingerprint;
  const deliver = snapshot.remote || !task.route ? `push ${id}, with --pr for a pull request` : `apply ${id}`;
  return waitingFor === "apply"
    ? `Approved${countersigned ? `, and countersigned by ${countersigned}` : ""}. Its receipt: countersign receipt ${id}\nNext: countersign ${deliver}`
    : `${lastReturn(task)}The gates passed.${caveat}${replay}${flagged}${awaited(task)} Read the change: countersign diff ${id}\nNext: ${nextApprover(task)}countersign approve ${id} --binding ${String(binding)}`;
}

export function applied({ delta }: Task): string {
  return `Applied ${count(delta?.files.length ?? 0, "file")}.`;
}

export function pushed({ branch, pull_request }: Push): string {
  return `Pushed to the branch ${branch}.${pull_request ? `\nPull request: ${pull_request.url}` : ""}`;
}

export function withNextStep(task: Task, { status, message }: Ending): Ending {
  // Only the gateway's own words may name the next step.
  const { cause, next: remedy = "put that right" } =
    status === "budget_exceeded" ? splitNext(message) : { cause: message };
  const byAgent = task.phase === "work" || (isLed(task) && task.phase !== "gate" && task.phase !== "audit");
  const resume = byAgent || isPart(task) ? revise(task, "Carry on") : `countersign refresh ${task.id}`;
  const next = status === "timeout" && byAgent ? resume : `${remedy}, then ${resume}`;
  return { status, message: `${cause}${kept(task)}\nNext: ${next}` };
}

export function question(task: Task, text: string): Ending {
  return {
    status: "needs_context",
    message: `The ${agentOf(task)} asks: ${text}${kept(task)}\nNext: countersign answer ${task.id} "YOUR ANSWER"`,
  };
}

export function stopped(task: Task, outcome: Exclude<Outcome, "completed">, cause: string): Ending {
  const { name, timeout_seconds, idle_timeout_seconds } = task.route ?? {};
  const endings: Record<typeof outcome, [FailureStatus, string]> = {
    timeout: [
      "timeout",
      `The ${agentOf(task)} ran past its ${String(timeout_seconds)} s (routes.${String(name)}.timeout_seconds).`,
    ],
    idle_timeout: [
      "timeout",
      `The ${agentOf(task)} was silent for ${String(idle_timeout_seconds)} s (routes.${String(name)}.idle_timeout_seconds).`,
    ],
    agent_failed: ["transport_error", `The ${agentOf(task)} failed: ${cause}\nIts output: countersign logs ${task.id}`],
    question: ["transport_error", "A verifier cannot ask a question."],
    limit_exceeded: ["sandbox_unavailable", cause],
    sandbox_unavailable: ["sandbox_unavailable", cause],
    sandbox_lost: ["sandbox_unavailable", cause],
    // The cause may lie in the repository, so the next step takes a new snapshot.
    setup_failed: [
      "needs_context",
      `${cause}${kept(task)}\nNext: put that right, then ${task.delta?.files.length ? `countersign refresh ${task.id}` : "run the task again"}`,
    ],
    update_failed: [
      "needs_context",
      `The change of dependencies was refused. ${cause}${kept(task)}\nNext: ${revise(task, "A HINT")}`,
    ],
    service_failed: ["gate_failed", `${cause}${kept(task)}\nNext: ${revise(task, "A HINT")}`],
    gate_missing: [
      "needs_context",
      `${cause} No ${task.reviewer ? "worker" : "model"} was called. ${WHAT_A_SANDBOX_HOLDS}\nNext: run the task again with another --gate or image`,
    ],
  };
  const [status, message] = endings[outcome];
  return ["gate_missing", "setup_failed", "update_failed", "service_failed"].includes(outcome)
    ? { status, message }
    : withNextStep(task, { status, message });
}

export function keptLosing(task: Task, reason: string): Ending {
  const { losses, runners_lost = 0 } = task;
  const suspicion =
    runners_lost > 1
      ? ` The task is set aside, since ${String(runners_lost)} runners went down while they held it.`
      : "";
  return stopped(
    task,
    "sandbox_lost",
    `The sandbox was lost ${String(losses + 1)} times in a row. The last time: ${reason}.${suspicion}`,
  );
}

export function unfinishedGates(task: Task): Ending {
  return stopped(task, "sandbox_unavailable", "The verifier did not report on every gate.");
}

export function emptyDelta(task: Task): Ending {
  if (!task.route) return NOTHING_AUTHORED;
  const said = task.worker_summary ? `\nIt said: ${clip(task.worker_summary, 1000)}` : "";
  const message = `The worker changed no file, so the delta is empty. Files that git ignores, build output and edits to a lock file do not count.${said}`;
  return { status: "needs_context", message: `${message}\nNext: ${revise(task, "WHAT TO CHANGE")}` };
}

export function refusedPaths(task: Task, findings: Finding[]): Ending {
  const lines = findings.slice(0, 100).map((finding) => `\n  ${describeFinding(finding)}`);
  const paths = new Set(findings.map(({ file }) => file)).size;
  const byPolicy = findings.some(({ kind }) => task.policy.refuse?.includes(kind));
  const what = byPolicy ? "made a change that policy refuses" : `changed ${count(paths, "path")} that it may not`;
  const undo = revise(task, "Undo the refused changes");
  const forMax = findings.some(({ kind }) => kind === "review_required");
  const next = forMax ? `start the task again with --mode max; or, if it can do without those files, ${undo}` : undo;
  const more = findings.length > lines.length ? `\n  and more; all are in: countersign show ${task.id} --json` : "";
  const allowed = findings.some(({ kind }) => kind === "out_of_scope")
    ? `\nAllowed: ${listSome(task.spec.allowed_paths)}`
    : "";
  return {
    status: "scope_violation",
    message:
      `The ${task.route ? "worker" : "lead"} ${what}:${lines.join("")}${more}${allowed}${kept(task)}` +
      `\nNext: ${next}${allowed ? ", or run the task again with a wider --allow" : ""}`,
  };
}

export function redGate(task: Task, gate: GateRecord): Ending {
  const what = `The gate \`${clip(describeGate(gate), 1000)}\` ${describeGateOutcome(gate)}`;
  const next = `${kept(task)}\nNext: ${revise(task, "A HINT")}`;
  if (gate.outcome === "missing") {
    return {
      status: "needs_context",
      message: `${what}. ${WHAT_A_SANDBOX_HOLDS}${next}, or run the task again with another --gate`,
    };
  }
  const attempt = task.route ? `on attempt ${String(task.attempt)}, the last` : "on your change";
  const together = task.fanout?.parts && task.fanout.strategy !== "best_of";
  const when = task.replayed ? "after the refresh" : together ? "on the subtasks' changes combined" : attempt;
  return {
    status: "gate_failed",
    message: `${what} ${when}.${describeOnSnapshot(gate)}${lastLines(gate.output)}${next}`,
  };
}

export function cancelled(task: Task, by: Actor): Ending {
  return { status: "cancelled", message: `Cancelled by ${by.name}.${kept(task)}` };
}

export function staleBinding({ id, binding: current, answer }: Task, binding: string): Ending {
  const [kind, again] = answer
    ? ["answer", "read it again, and take"]
    : ["change", `read it again with countersign diff ${id}, and take`];
  const message =
    binding === current
      ? `The stored evidence of task ${id} no longer matches its binding.\nNext: run the task again`
      : current?.startsWith(binding)
        ? `A binding cannot be shortened: give all 64 characters.\nNext: countersign show ${id}`
        : `${clip(binding, 64)} is not the binding of task ${id}'s current ${kind}.\nNext: ${again} its binding from countersign show ${id}`;
  return { status: "approval_stale", message };
}

export function nothingToApprove(task: Task): Ending {
  return refusal(task, "has nothing to approve");
}

/** Why the change with that binding, by default the one that was approved, may not be applied or pushed. */
export function undeliverable(task: Task, binding?: string): Ending {
  if (wantsAnswer(task) && !task.approval) return refusal(task, "gives an answer, and no change");
  if (task.approval) return staleBinding(task, binding ?? task.approval.binding);
  return refusal(task, "has no approval, so nothing was delivered");
}

export function cannotRevise(task: Task): Ending {
  if (task.route) return refusal(task, "cannot be revised");
  return { status: "needs_context", message: `Task ${task.id} has no worker to revise it.\nNext: ${revise(task, "")}` };
}

export function cannotRefresh(task: Task): Ending {
  return refusal(task, task.delta?.files.length ? "cannot be refreshed" : "has no change to replay");
}

export function alreadyThere({ id, waiting_for, route }: Task): Ending {
  const message = `The new snapshot already has all of task ${id}'s change, so there is nothing to replay.`;
  if (!route) {
    const next = `name the commit that it should follow, as in countersign refresh ${id} --ref origin/main`;
    return { status: "needs_context", message: `${message}\nNext: ${next}` };
  }
  return { status: "needs_context", message: waiting_for ? `${message}\nNext: countersign cancel ${id}` : message };
}

export function nowHidden({ id }: Task, paths: string[]): Ending {
  return {
    status: "scope_violation",
    message: `Task ${id} changes ${listSome(paths)}, which would now be hidden or private. The task is as it was.\nNext: land it first, or narrow those paths`,
  };
}

export function conflicted(task: Task, files: ConflictedFile[]): Ending {
  const lines = files.slice(0, 100).map(({ path, reason }) => `\n  ${path}: ${reason}`);
  return {
    status: "destination_changed",
    message: `Task ${task.id} conflicts with the new snapshot in ${count(files.length, "file")}:${lines.join("")}${kept(task)}\nNext: ${revise(task, "Resolve the conflict")}`,
  };
}

export function cannotBudget(task: Task): Ending {
  return refusal(task, "will spend nothing more");
}

export function alreadyEnded(task: Task): Ending {
  return refusal(task, "cannot be cancelled");
}

function refusal(task: Task, what: string): Ending {
  if (task.status === "review_revise") {
    return { status: "review_revise", message: `Task ${task.id} ${what}. ${task.message}` };
  }
  return { status: "needs_context", message: `Task ${task.id} ${what}: ${situation(task)}` };
}

function situation(task: Task): string {
  const root = isPart(task) && task.parent?.above[0];
  if (root) return `it is a part of task ${root}, which is approved as a whole.\nNext: countersign show ${root}`;
  if (isActive({ state: stateOf(task) })) return `it is still running.\nNext: countersign wait ${task.id}`;
  if (task.waiting_for) return `it waits for ${nextApprover(task) ? "an approval" : "your review"}.\n${task.message}`;
  return `${task.applied ? "it is already applied" : `it ended as ${task.status}`}.\nNext: countersign show ${task.id}`;
}
