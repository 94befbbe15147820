import * as z from "zod";
import { isActive, stateOf, Status, TaskState, type Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { isPart } from "../../proto/tree.js";
import type { Tx } from "../prisma/database.js";
import { evidenceOf } from "../tasks/binding.js";

/** The little of a child that its parent follows. It is kept in the child's row, so that 500 are quick to read. */
export const Standing = z.object({
  version: z.literal(1),
  id: z.string(),
  name: z.string(),
  round: z.int(),
  on: z.array(z.string()),
  told: z.int(),
  part: z.boolean(),
  status: Status,
  state: TaskState,
  phase: z.string(),
  waiting_for: z.string().nullable(),
  route: z.string().nullable(),
  message: z.string(),
  outcome: z.enum(["running", "passed", "asking", "failed"]),
  lines: z.int(),
});
export type Standing = z.infer<typeof Standing>;

export function standingOf(task: Task): Standing | undefined {
  const { id, parent, status, phase, waiting_for, route, delta } = task;
  if (!parent) return undefined;
  const { name, round, on, told } = parent;
  return {
    ...{ version: 1, id, name, round, on, told, part: isPart(task), status, phase, waiting_for },
    state: stateOf(task),
    route: route?.name ?? null,
    message: clip(task.message.replace(/\n(The work so far is kept|Its output|Next): .*/g, ""), 600),
    outcome: outcomeOf(task),
    lines: delta?.files.reduce((sum, { added, removed }) => sum + (added ?? 0) + (removed ?? 0), 0) ?? 0,
  };
}

function outcomeOf(task: Task): Standing["outcome"] {
  if (isActive({ state: stateOf(task) })) return "running";
  if (task.status === "ok") return evidenceOf(task) ? "passed" : "failed";
  return isAsking(task) ? "asking" : "failed";
}

/** It has stopped on a question: its own, or a child's. */
export function isAsking({ status, question, fanout }: Task): boolean {
  return status === "needs_context" && (question !== null || Boolean(fanout?.asking?.length));
}

/** The children of each of these tasks, oldest first, those of earlier rounds too. */
export async function readChildren(db: Tx, ids: string[]): Promise<Map<string, Standing[]>> {
  const children = new Map(ids.map((id): [string, Standing[]] => [id, []]));
  if (ids.length === 0) return children;
  const rows = await db.$queryRaw<{ parent: string; standing: string }[]>`
    SELECT parent, standing FROM unnest(${[...children.keys()]}::text[]) parent, LATERAL (
      SELECT id, created_at, standing FROM task WHERE above @> ARRAY[parent] AND above[cardinality(above)] = parent OFFSET 0) child
    ORDER BY created_at, id`;
  for (const { parent, standing } of rows) children.get(parent)?.push(Standing.parse(JSON.parse(standing)));
  return children;
}
