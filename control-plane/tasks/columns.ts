import * as z from "zod";
import { stateOf, type Task } from "../../proto/task.js";
import { isPart } from "../../proto/tree.js";
import { touchedBy } from "../auth/roles.js";
import { laneOf, warmthOf } from "../fleet/lanes.js";
import type { Db } from "../prisma/database.js";
import type { Prisma } from "../prisma/generated/client.js";
import { isAsking } from "../tree/standing.js";
import { wordsOf } from "./words.js";

// The columns that follow from a task's document, and are there to be searched.

type Columns<Names extends keyof Prisma.TaskCreateManyInput> = Required<Pick<Prisma.TaskCreateManyInput, Names>>;

/** An index has no room for every name. No role can name one that is this long. */
const MAX_NAME = 300;
const BATCH = 500;

export function fixedColumnsOf(task: Task): Columns<"repo" | "otherRepos" | "userKind" | "userName" | "part"> {
  const [repo = "", ...otherRepos] = touchedBy(task).map((name) => name.slice(0, MAX_NAME).toWellFormed());
  return { repo, otherRepos, userKind: task.created_by.kind, userName: task.created_by.name, part: isPart(task) };
}

export function changingColumnsOf(
  task: Task,
): Columns<"state" | "status" | "awaits" | "replayable" | "words" | "lane" | "warmth"> {
  return {
    state: stateOf(task),
    status: task.status,
    awaits: awaitedBy(task),
    replayable: isReplayable(task),
    words: wordsOf(task.spec.goal),
    lane: laneOf(task),
    warmth: warmthOf(task),
  };
}

/** With `approver`, the task itself says whose approval it lacks. */
function awaitedBy(task: Task): "author" | "approver" | null {
  if (task.waiting_for === "apply" || isAsking(task)) return "author";
  return task.waiting_for === "approval" ? "approver" : null;
}

/** A worker's accepted patch. */
function isReplayable({ approval, route, purpose, kind, fanout }: Task): boolean {
  const single = (fanout?.strategy ?? "best_of") === "best_of";
  return approval !== null && route !== undefined && !purpose && (kind?.output ?? "delta") === "delta" && single;
}

const Goal = z.object({ spec: z.object({ goal: z.string() }) });

/** Gives their words to some of the tasks that an earlier release stored. False once there are none. */
export async function indexOldGoals(db: Db): Promise<boolean> {
  const rows = await db.$queryRaw<{ id: string; document: string }[]>`
    SELECT id, document FROM task WHERE words IS NULL ORDER BY id LIMIT ${BATCH}`;
  if (rows.length === 0) return false;
  const words = rows.map(({ document }) => wordsOf(Goal.safeParse(JSON.parse(document)).data?.spec.goal ?? ""));
  // It waits for no lock while it holds others, so it cannot deadlock with a change to a task and its parent.
  const indexed = await db.$executeRaw`
    UPDATE task SET words = goal.words
    FROM unnest(${rows.map(({ id }) => id)}::text[], ${words}::text[]) AS goal(id, words)
    WHERE task.id = goal.id AND task.id IN (
      SELECT id FROM task WHERE id = ANY(${rows.map(({ id }) => id)}::text[]) AND words IS NULL
      FOR NO KEY UPDATE SKIP LOCKED)`;
  return indexed > 0;
}
