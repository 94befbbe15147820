import { distinct } from "../../proto/distinct.js";
import type { LedgerEntry } from "../../proto/ledger.js";
import type { LedgerQuery } from "../../proto/search.js";
import type { Principal } from "../auth/principal.js";
import { repositoriesOf, tasksOf } from "../auth/roles.js";
import type { Db } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import { findRow } from "../tasks/lookup.js";
import { toEntry } from "./ledger.js";

// Each filter reads the hashed document itself, through an index on a function of it. So no column can disagree.

const DAY = Prisma.sql`ledger_day(document)`;

export async function searchLedger(db: Db, caller: Principal, query: LedgerQuery): Promise<LedgerEntry[]> {
  const { task, type, actor, since, until, order, after, before, limit } = query;
  const conditions = [Prisma.sql`seq > ${after}::bigint`];
  if (before !== undefined) conditions.push(Prisma.sql`seq < ${before}::bigint`);
  if (actor !== undefined) conditions.push(Prisma.sql`ledger_actor(document) = ${actor}`);
  if (since !== undefined || until !== undefined) conditions.push(await during(db, since, until));
  if (task !== undefined) {
    conditions.push(Prisma.sql`task_id = ${(await findRow(db, task, tasksOf(caller))).id}`);
  } else if (repositoriesOf(caller)) {
    conditions.push(Prisma.sql`task_id IN (SELECT id FROM task WHERE ${tasksOf(caller)})`);
  }
  const page = Prisma.sql`ORDER BY seq ${Prisma.raw(order === "newest" ? "DESC" : "ASC")} LIMIT ${limit}`;
  // An index is in order only within one type.
  const types = distinct(type?.split(",").map((name) => name.trim()) ?? []);
  const ofTypes = types.map((name) => Prisma.sql`ledger_type(document) = ${name}`);
  const pages = (ofTypes.length > 0 ? ofTypes : [Prisma.sql`true`]).map(
    (ofType) => Prisma.sql`(
      SELECT seq, document, hash FROM ledger_entry WHERE ${Prisma.join([...conditions, ofType], " AND ")} ${page})`,
  );
  const rows = await db.$queryRaw<{ document: string; hash: string }[]>`
    SELECT document, hash FROM (${Prisma.join(pages, " UNION ALL ")}) entries ${page}`;
  return rows.map(toEntry);
}

/** The numbers of the period's entries narrow the search. Each day is asked for its own, since a clock can go back. */
async function during(db: Db, since = "0000", until = "9999-12-31"): Promise<Prisma.Sql> {
  const [span] = await db.$queryRaw<{ first: bigint | null; last: bigint | null }[]>`
    WITH RECURSIVE days AS (
      (SELECT ${DAY} AS day, seq FROM ledger_entry WHERE ${DAY} >= ${since} ORDER BY 1, 2 LIMIT 1)
      UNION ALL
      SELECT next.* FROM days, LATERAL (
        SELECT ${DAY}, seq FROM ledger_entry WHERE ${DAY} > days.day ORDER BY 1, 2 LIMIT 1
      ) next WHERE days.day < ${until}
    )
    SELECT min(seq) AS first,
           max((SELECT seq FROM ledger_entry WHERE ${DAY} <= days.day ORDER BY ${DAY} DESC, seq DESC LIMIT 1)) AS last
    FROM days WHERE day <= ${until}`;
  if (!span?.first) return Prisma.sql`false`;
  // As a test of truth, the days are not taken for a second index to use, which would have to be sorted.
  return Prisma.sql`seq BETWEEN ${span.first} AND ${span.last} AND (${DAY} BETWEEN ${since} AND ${until}) IS TRUE`;
}
