import { Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import type { Principal } from "../auth/principal.js";
import { tasksOf } from "../auth/roles.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import { TASK_ID_LENGTH } from "./names.js";

// A task by its id, or by any start of one.

export interface Row {
  id: string;
  document: string;
  updatedAt: Date;
}

/** A condition on the table `task`, in a form that its index serves. */
export function idStartsWith(typed: string): Prisma.Sql {
  const start = typed.toLowerCase();
  return /^[0-9a-f]+$/.test(start)
    ? Prisma.sql`(id BETWEEN ${start} AND ${start.padEnd(TASK_ID_LENGTH, "f")} AND starts_with(id, ${start}))`
    : Prisma.sql`false`;
}

export async function findRow(db: Db, prefix: string, among = Prisma.sql`true`): Promise<Row> {
  const rows = await db.$queryRaw<Row[]>`
    SELECT id, document, updated_at AS "updatedAt" FROM task WHERE ${idStartsWith(prefix)} AND ${among} LIMIT 6`;
  const [row, other] = rows;
  if (!row) throw new HttpFailure(404, `No task's id starts with "${clip(prefix, 40)}".\nNext: countersign list`);
  if (other) {
    throw new HttpFailure(
      400,
      `"${prefix}" starts several ids, such as ${rows.map(({ id }) => id).join(", ")}. Type more of it.`,
    );
  }
  return row;
}

/** For an id that the server holds, or that a route's rule has checked. */
export async function findTask(db: Db, id: string): Promise<Task> {
  return Task.parse(JSON.parse((await findRow(db, id)).document));
}

/** For an id that a caller gave. A task that it may not see does not exist. */
export async function findSeenTask(db: Db, caller: Pick<Principal, "grants">, prefix: string): Promise<Task> {
  const { id, document } = await findRow(db, prefix, tasksOf(caller));
  // Handlers look it up again by this id, so it is the row's even if the document was edited.
  return { ...Task.parse(JSON.parse(document)), id };
}
