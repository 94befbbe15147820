import { describeAnswer } from "../../../proto/answer.js";
import { describeFinding } from "../../../proto/delta.js";
import { Task } from "../../../proto/task.js";
import { bullets, clip, fenced, listSome } from "../../../proto/text.js";
import { isLed } from "../../../proto/tree.js";
import type { Tx } from "../../prisma/database.js";
import { findingsForModels, WITHHELD, withholdsOutput } from "../../routing/privacy.js";
import { redGate } from "../../tasks/sections.js";
import { progressOf, type Progress } from "../schedule.js";
import { standingOf } from "../standing.js";

// What a lead on the fleet is told of its children. Their messages are for people, and can quote a hidden gate.

/** All below a task that has a lead on the fleet, and nothing for any other. */
export async function ledBy(db: Tx, task: Task): Promise<Task[]> {
  if (!isLed(task)) return [];
  const rows = await db.task.findMany({ where: { above: { has: task.id } }, select: { document: true } });
  return rows.map(({ document }) => Task.parse(JSON.parse(document)));
}

/** `attempts` is for the best of several that has no winner. */
export type Report = Progress & { task?: Task; attempts: Report[] };

export function reportsOf({ id, fanout }: Task, below: Task[]): Report[] {
  const children = below.filter(({ parent }) => parent?.above.at(-1) === id);
  const standings = children.flatMap((child) => standingOf(child) ?? []);
  const byId = new Map(children.map((child) => [child.id, child]));
  return progressOf({ subtasks: fanout?.subtasks ?? [] }, standings).map((progress) => {
    const task = progress.child && byId.get(progress.child.id);
    return { ...progress, task, attempts: task?.fanout?.state === "stalled" ? reportsOf(task, below) : [] };
  });
}

export function describeReports(reports: Report[]): string {
  return reports.map(describeReport).join("\n\n");
}

function describeReport({ name, outcome, subtask: { input, problem }, task, attempts }: Report): string {
  const state = outcome === "running" || outcome === "pending" ? "runs once your turn ends" : outcome;
  const title = `## ${name}: ${state}${task && outcome === "failed" && !problem ? ` (${task.status})` : ""}`;
  if (outcome === "dropped") return title;
  const asked = [
    `Goal: ${clip(input.goal, 2000)}`,
    input.allowed_paths && `Allowed: ${listSome(input.allowed_paths)}`,
    input.after.length > 0 && `After: ${listSome(input.after)}`,
    problem && `${problem.message} To start it afresh, dispatch it again.`,
  ];
  const tries = attempts.flatMap((each) => [`### Its ${each.name}: ${each.outcome}`, ...describeWork(each.task)]);
  return [title, ...asked, ...(tries.length > 0 ? tries : describeWork(task))].filter(Boolean).join("\n\n");
}

function describeWork(task: Task | undefined): (string | false | null | undefined)[] {
  if (!task) return [];
  const { route, delta, question, worker_summary, answer, setback, status } = task;
  const files = delta?.files.map(({ path, change }) => `${path} (${change})`) ?? [];
  const findings = findingsForModels(task).slice(0, 100);
  return [
    `By ${String(route?.name)}.`,
    files.length > 0 && `Its files:\n${fenced(listSome(files, 100))}`,
    findings.length > 0 &&
      `The audit:\n${fenced(bullets(findings.map((each) => `${each.severity}: ${describeFinding(each)}`)))}`,
    status !== "ok" && redGate(task),
    setback && (withholdsOutput(task) ? WITHHELD : fenced(setback)),
    answer && `Its answer:\n${fenced(describeAnswer(answer))}`,
    question && `It asks:\n${fenced(question)}`,
    worker_summary && `It says, which proves nothing:\n${fenced(worker_summary)}`,
  ];
}
