import type * as z from "zod";
import type { LogBatch } from "../../proto/invocation.js";
import type { Tx } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import type { Batch, Chore, Pass } from "./chore.js";

// The chores that remove rows.

const { sql, raw, empty } = Prisma;

/** The one value that the trigger on `invocation` lets a manifest become. */
export const REMOVED_MANIFEST = '{"version":1,"removed":true}';
/** The batch that stands in for a task's logs. A runner's own count from 0. */
export const REMOVAL_NOTE = -1;

interface Sweep {
  /** Its rows are known as `it`. */
  table: string;
  /** A unique column of text or numbers. */
  key: string;
  where: Prisma.Sql;
  bytes: Prisma.Sql;
  batch: number;
  /** By default, it deletes the rows. */
  remove?: (tx: Tx, keys: Key[]) => Promise<unknown>;
}

type Key = string | bigint;

/** Each batch is chosen, locked and removed in one transaction, so a row that changes meanwhile is judged as it now is. */
async function* sweep({ db, dry }: Pass, { table, key, where, bytes, batch, remove }: Sweep): AsyncGenerator<Batch> {
  const [from, column] = [raw(`${table} it`), raw(`it.${key}`)];
  for (let after: Key | undefined; ;) {
    const rows = await db.$transaction(async (tx) => {
      const found = await tx.$queryRaw<{ key: Key; bytes: bigint }[]>`
        SELECT ${column} AS key, (${bytes})::bigint AS bytes FROM ${from}
        WHERE ${where} ${after === undefined ? empty : sql`AND ${column} > ${after}`}
        ORDER BY ${column} LIMIT ${batch} ${dry ? empty : sql`FOR NO KEY UPDATE OF it SKIP LOCKED`}`;
      const keys = found.map((row) => row.key);
      if (dry || keys.length === 0) return found;
      await (remove?.(tx, keys) ?? tx.$executeRaw`DELETE FROM ${from} WHERE ${column} IN (${Prisma.join(keys)})`);
      return found;
    });
    yield { count: rows.length, bytes: rows.reduce((sum, row) => sum + Number(row.bytes), 0) };
    if (rows.length < batch) return;
    after = rows.at(-1)?.key;
  }
}

const WHOLE_ROW = sql`octet_length(it::text)`;

/** Counts tasks. Each keeps one note, which every client shows as it would any log. */
export const logs: Chore = async function* (pass) {
  const batches = sql`FROM log_batch WHERE task_id = it.id AND sequence <> ${REMOVAL_NOTE}`;
  const text = `A clean-up removed this task's logs on ${new Date().toISOString().slice(0, 10)}.`;
  const note: z.infer<typeof LogBatch> = { version: 1, entries: [{ kind: "note", text }] };
  yield* sweep(pass, {
    table: "task",
    key: "id",
    where: sql`${await isLongEnded(pass)} AND EXISTS (SELECT ${batches})`,
    bytes: sql`SELECT sum(octet_length(document)) ${batches}`,
    batch: 20,
    async remove(tx, keys) {
      const last = await tx.$queryRaw<{ taskId: string; invocationId: string }[]>`
        WITH gone AS (DELETE FROM log_batch WHERE task_id IN (${Prisma.join(keys)}) RETURNING id, task_id, invocation_id)
        SELECT DISTINCT ON (task_id) task_id AS "taskId", invocation_id AS "invocationId" FROM gone ORDER BY task_id, id DESC`;
      const data = last.map((row) => ({ ...row, sequence: REMOVAL_NOTE, document: JSON.stringify(note) }));
      await tx.logBatch.createMany({ data });
    },
  });
};

/** Counts tasks. A manifest is read only under its lease, and the row keeps the route, times and result. */
export const manifests: Chore = async function* (pass) {
  const spent = sql`state NOT IN ('queued', 'leased') AND manifest <> ${REMOVED_MANIFEST}`;
  const own = sql`FROM invocation WHERE task_id = it.id AND ${spent}`;
  yield* sweep(pass, {
    table: "task",
    key: "id",
    where: sql`${await isLongEnded(pass)} AND EXISTS (SELECT ${own})`,
    bytes: sql`SELECT sum(octet_length(manifest)) ${own}`,
    batch: 50,
    remove: (tx, keys) => tx.$executeRaw`
      UPDATE invocation SET manifest = ${REMOVED_MANIFEST} WHERE task_id IN (${Prisma.join(keys)}) AND ${spent}`,
  });
};

async function isLongEnded({ before, needed }: Pass): Promise<Prisma.Sql> {
  return sql`it.state = 'ended' AND it.updated_at < ${before} AND it.id <> ALL(${(await needed()).tasks}::text[])`;
}

async function isOfNoNeededTask({ needed }: Pass): Promise<Prisma.Sql> {
  return sql`coalesce(it.task_id, '') <> ALL(${(await needed()).tasks}::text[])`;
}

export const deliveries: Chore = async function* (pass) {
  const where = sql`it.state <> 'pending' AND it.created_at < ${pass.before} AND ${await isOfNoNeededTask(pass)}`;
  yield* sweep(pass, { table: "webhook_delivery", key: "seq", where, bytes: WHOLE_ROW, batch: 500 });
};

/** Each schedule keeps its last run and its last good one, which `schedules` shows. */
export const scheduleRuns: Chore = async function* (pass) {
  const where = sql`
    it.state NOT IN ('starting', 'running') AND it.due_at < ${pass.before} AND ${await isOfNoNeededTask(pass)}
    AND EXISTS (SELECT FROM schedule_run later WHERE later.schedule = it.schedule AND later.id > it.id
                AND (later.status = 'ok' OR it.status IS DISTINCT FROM 'ok'))`;
  yield* sweep(pass, { table: "schedule_run", key: "id", where, bytes: WHOLE_ROW, batch: 500 });
};

/** API tokens stay, so that a revoked one is still listed. So does the session that says when its holder was last seen. */
export const sessions: Chore = (pass) => {
  const where = sql`
    it.use <> 'api' AND least(it.expires_at, it.revoked_at) < ${pass.before}
    AND (it.used_at IS NULL OR it.used_at < (SELECT max(used_at) FROM token WHERE principal_id = it.principal_id))`;
  return sweep(pass, { table: "token", key: "sha256", where, bytes: WHOLE_ROW, batch: 500 });
};
