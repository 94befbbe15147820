import { TaskPage, TaskQuery } from "../../proto/search.js";
import { Failure } from "../../proto/status.js";
import { Task } from "../../proto/task.js";
import type { Principal } from "../auth/principal.js";
import { allowedActions, tasksOf } from "../auth/roles.js";
import type { Db } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import { awaitsApprovalOf } from "../review/authority.js";
import type { Api, Services } from "../services.js";
import { indexOldGoals } from "./columns.js";
import { idStartsWith, type Row } from "./lookup.js";
import { toViews } from "./queries.js";
import { matching } from "./words.js";

/** A task's place in the list, which never changes. */
interface Place {
  id: string;
  createdAt: Date;
}

interface Found extends Row, Place {
  awaits: string | null;
}

/** Words are first looked for among this many tasks for each that is wanted. */
const NEAR = 25;

const COLUMNS = Prisma.sql`id, document, awaits, created_at AS "createdAt", updated_at AS "updatedAt"`;
const NEWEST = Prisma.sql`ORDER BY created_at DESC, id DESC`;

export function searchRoutes(api: Api, { db }: Services): void {
  api.get(
    "/v1/tasks",
    {
      config: { access: "caller" },
      schema: { summary: "Tasks, newest first", querystring: TaskQuery, response: { 200: TaskPage } },
    },
    async ({ query, principal }) => {
      const found = await searchTasks(db, principal, query);
      const last = found.length > query.limit ? found[query.limit - 1] : undefined;
      return {
        tasks: await toViews(db, found.slice(0, query.limit)),
        next: last ? `${String(last.createdAt.getTime())}-${last.id}` : null,
      };
    },
  );
}

/** More than the limit, if there is another page. */
async function searchTasks(db: Db, caller: Principal, query: TaskQuery): Promise<Found[]> {
  const wanted = query.limit + 1;
  const found: Found[] = [];
  let place = query.before === undefined ? undefined : readPlace(query.before);
  for (;;) {
    const where = Prisma.join([...conditionsOf(caller, query), ...(place ? [olderThan(place)] : [])], " AND ");
    const rows = await (query.q === undefined ? newest(db, where, wanted) : withWords(db, where, query.q, wanted));
    found.push(...rows.filter((row) => !query.inbox || waitsFor(caller, row)));
    if (found.length >= wanted || rows.length < wanted) return found;
    place = rows.at(-1);
  }
}

function conditionsOf(caller: Principal, query: TaskQuery): Prisma.Sql[] {
  const { mine, open, inbox, state, status, repository, user } = query;
  const own = Prisma.sql`(user_name = ${caller.name} AND user_kind = ${caller.kind})`;
  return [
    // A part is listed by its whole.
    Prisma.sql`NOT part`,
    tasksOf(caller),
    mine && own,
    open && Prisma.sql`state <> 'ended'`,
    inbox && Prisma.sql`awaits IS NOT NULL AND (${own} OR awaits = 'approver' AND ${tasksOf(caller, "approver")})`,
    state && Prisma.sql`state = ${state}`,
    status && Prisma.sql`status = ${status}`,
    repository !== undefined && Prisma.sql`repo = ${repository}`,
    user !== undefined && Prisma.sql`user_name = ${user}`,
  ].flatMap((condition) => (condition ? [condition] : []));
}

function waitsFor(caller: Principal, { awaits, document }: Found): boolean {
  const task = Task.parse(JSON.parse(document));
  const allowed = allowedActions(caller, task);
  return awaits === "author"
    ? allowed.includes("revise")
    : allowed.includes("approve") && awaitsApprovalOf(task, caller);
}

function readPlace(next: string): Place {
  const [, time, id] = /^(\d{1,14})-(\w+)$/.exec(next) ?? [];
  if (id !== undefined) return { id, createdAt: new Date(Number(time)) };
  throw new Failure("needs_context", "`before` is not the `next` of any page.\nNext: start again from the first page");
}

function olderThan({ id, createdAt }: Place): Prisma.Sql {
  const time = Prisma.sql`${createdAt.toISOString()}::timestamptz`;
  return Prisma.sql`created_at <= ${time} AND (created_at < ${time} OR id < ${id})`;
}

function newest(db: Db, where: Prisma.Sql, wanted: number): Promise<Found[]> {
  return db.$queryRaw`SELECT ${COLUMNS} FROM task WHERE ${where} ${NEWEST} LIMIT ${wanted}`;
}

/**
 * The newest tasks soon fill a page for a common word, and the index is quick for a rare one. PostgreSQL cannot tell
 * which a word is, and either way is slow for the other kind, so they are tried in turn.
 */
async function withWords(db: Db, where: Prisma.Sql, typed: string, wanted: number): Promise<Found[]> {
  while (await indexOldGoals(db));
  const { exact, indexed } = matching(typed);
  const byId = idStartsWith(typed);
  const among = (tasks: Prisma.Sql): Promise<Found[]> => {
    const ids = Prisma.sql`SELECT id FROM (${tasks}) task WHERE ${byId} OR ${exact} ${NEWEST} LIMIT ${wanted}`;
    return newest(db, Prisma.sql`id = ANY(ARRAY(${ids}))`, wanted);
  };
  const candidates = Prisma.sql`SELECT id, created_at, words FROM task WHERE ${where}`;
  const near = await among(Prisma.sql`${candidates} ${NEWEST} LIMIT ${wanted * NEAR}`);
  // The offset keeps the planner from walking all tasks in order.
  return near.length === wanted ? near : among(Prisma.sql`${candidates} AND (${byId} OR ${indexed}) OFFSET 0`);
}
