import { Answer } from "../../proto/answer.js";
import type { TaskDetail } from "../../proto/api.js";
import { bound } from "../../proto/delta.js";
import { riskOf } from "../../proto/demands.js";
import { distinct } from "../../proto/distinct.js";
import { InvocationResult, InvocationState } from "../../proto/invocation.js";
import { CHANGE, wantsAnswer } from "../../proto/kind.js";
import { viewQuorum } from "../../proto/quorum.js";
import { Route } from "../../proto/route.js";
import { RoutingView } from "../../proto/routing.js";
import { ANYWHERE } from "../../proto/scheduling.js";
import { findingsOf, stateOf, Task, type TaskView } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { allowedActions } from "../auth/roles.js";
import { explainWaits } from "../fleet/waiting.js";
import { listCalls, spendByTask, type Spend } from "../gateway/records.js";
import type { Db } from "../prisma/database.js";
import { pathsOf, pendingQuorums, pendingSignOffs } from "../review/authority.js";
import { readChildren } from "../tree/standing.js";
import { viewChildren } from "../tree/views.js";
import { findRow, findTask, type Row } from "./lookup.js";

export async function viewTask(db: Db, prefix: string): Promise<TaskView> {
  const [view] = await toViews(db, [await findRow(db, prefix)]);
  if (!view) throw new Error("a row has no view");
  return view;
}

export async function toViews(db: Db, rows: Row[]): Promise<TaskView[]> {
  const tasks = rows.map((row) => ({ task: Task.parse(JSON.parse(row.document)), updatedAt: row.updatedAt }));
  const children = await readChildren(
    db,
    tasks.flatMap(({ task }) => (task.fanout ? [task.id] : [])),
  );
  const spend = await spendByTask(
    db,
    [...rows, ...[...children.values()].flat()].map(({ id }) => id),
  );
  const waits = await explainWaits(db, tasks);
  return tasks.map(({ task, updatedAt }) => ({
    ...toView(task, spend.get(task.id)),
    ...whyItWaits(task, waits.get(task.id)),
    children: viewChildren(task, children.get(task.id) ?? [], spend),
    updated_at: updatedAt.toISOString(),
  }));
}

type Waiting = "message" | "delayed" | "queue_reason";

/** A delay that has run out is stored until the next claim. */
function whyItWaits({ delay, message }: Task, queue_reason: string | null = null): Pick<TaskView, Waiting> {
  const over = delay?.back_off && Date.parse(String(delay.until)) < Date.now();
  if (delay && !over) return { message: delay.reason, delayed: true, queue_reason: null };
  return { message: queue_reason ? `${message} ${queue_reason}` : message, delayed: false, queue_reason };
}

export async function detailTask(db: Db, prefix: string, caller?: Principal): Promise<TaskDetail> {
  const view = await viewTask(db, prefix);
  const rows = await db.invocation.findMany({
    where: { taskId: view.id },
    omit: { manifest: true },
    include: { runner: { select: { name: true } } },
    orderBy: { queuedAt: "asc" },
  });
  const calls = await listCalls(db, view.id);
  const invocations = rows.map((row) => ({
    id: row.id,
    kind: row.kind,
    state: InvocationState.parse(row.state),
    runner: row.runner?.name ?? null,
    requested: row.route === null ? null : viewRoute(Route.parse(JSON.parse(row.route))),
    answered_by: distinct(calls.flatMap((call) => (call.invocation === row.id ? (call.answering_model ?? []) : []))),
    result: row.result === null ? null : viewResult(InvocationResult.parse(JSON.parse(row.result))),
    queued_at: row.queuedAt.toISOString(),
    claimed_at: row.claimedAt?.toISOString() ?? null,
    ended_at: row.endedAt?.toISOString() ?? null,
  }));
  const sealed = await db.delta.findMany({
    where: { taskId: view.id },
    select: { invocationId: true },
    orderBy: { sealedAt: "asc" },
  });
  const deltas = sealed.map(({ invocationId }) => invocationId);
  const task = await findTask(db, view.id);
  const turns = task.revisions.flatMap(({ answer, message }) => (answer ? { answer, follow_up: message } : []));
  return {
    ...view,
    invocations,
    deltas,
    model_calls: calls,
    turns,
    allowed: caller ? allowedActions(caller, task) : [],
  };
}

function viewRoute({ name, agent, model, effort, origin }: Route): TaskDetail["invocations"][number]["requested"] {
  return { route: name, agent: agent ?? "none", model: model ?? null, effort: effort ?? null, origin: origin ?? null };
}

/** Programs read `outcome` as a closed list. The message tells set-up's failures apart. */
function viewResult(result: InvocationResult): InvocationResult {
  const fromSetup = ["setup_failed", "update_failed", "service_failed"].includes(result.outcome);
  return fromSetup ? { ...result, outcome: "sandbox_unavailable" } : result;
}

function toView(
  task: Task,
  spend: Spend = { microUsd: 0, estimated: false },
): Omit<TaskView, Waiting | "children" | "updated_at"> {
  const { spec, route, delta, verification } = task;
  return {
    version: 1,
    id: task.id,
    status: task.status,
    state: stateOf(task),
    phase: task.phase,
    waiting_for: task.waiting_for,
    binding: task.binding,
    cost_usd: spend.microUsd === null ? null : spend.microUsd / 1e6,
    cost_estimated: spend.estimated,
    budget_usd: task.budget_micro_usd === null ? null : task.budget_micro_usd / 1e6,
    ...(task.placement ?? ANYWHERE),
    warnings: task.warnings?.map(({ message }) => message) ?? [],
    routing: task.routing ? RoutingView.parse(task.routing) : null,
    purpose: task.purpose ?? null,
    findings: findingsOf(task).map((finding) => ({ ...bound(finding), check: finding.kind })),
    kind: task.kind?.name ?? CHANGE,
    from: task.from ?? null,
    answers: wantsAnswer(task),
    answer: task.answer ? Answer.parse(task.answer) : null,
    goal: spec.goal,
    plan: spec.plan,
    acceptance_criteria: spec.acceptance_criteria,
    risks: spec.risks ?? [],
    mode: task.mode,
    mode_reason: task.mode_reason ?? null,
    risk: riskOf(task, pathsOf(task)),
    reviewer: task.reviewer ? { route: task.reviewer.route, model: task.reviewer.model } : null,
    reviews: task.reviews ?? [],
    authored: !route,
    repository: task.repository_name,
    base_commit: task.snapshot.base_commit,
    worker: {
      route: route?.name ?? "none",
      agent: route?.agent ?? "none",
      model: route?.model ?? null,
      effort: route?.effort ?? null,
    },
    allowed_paths: spec.allowed_paths,
    required_gates: spec.gates,
    attempt: task.attempt,
    revisions: task.revisions.length,
    question: task.question,
    worker_summary: task.worker_summary,
    delta: delta?.invocation ?? null,
    files: delta?.files ?? [],
    gates: verification && verification.delta === delta?.invocation ? verification.gates : [],
    approval: task.approval,
    approvals: task.approvals ?? (task.approval ? [task.approval] : []),
    sign_offs: pendingSignOffs(task),
    quorums: distinct(pendingQuorums(task).map(({ quorum, given }) => viewQuorum(quorum, given))),
    applied: task.applied,
    push: task.push ?? null,
    remote: task.snapshot.remote ?? null,
    notes: task.notes ?? [],
    patch_changed: delta?.patch_changed ?? null,
    stacked_on: task.stacked_on ?? [],
    conflicts: task.conflict?.files ?? [],
    strategy: task.fanout?.strategy ?? null,
    parent: task.parent?.above.at(-1) ?? null,
    phases: task.phases,
    created_by: task.created_by,
    created_at: task.created_at,
  };
}
