import { randomBytes } from "node:crypto";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { settle, UNHURRIED } from "./catalogue.js";

// One moment of a live database, read at any pace. PostgreSQL keeps it in an open transaction. The embedded database
// cannot spare its one connection, so there the cursors are held: the commit copies their rows to temporary files.

const MOST_ROWS = 500;
const BATCH_BYTES = 2 ** 20;

/** Batches of a query's rows, each column as text. */
export type Cursor = AsyncGenerator<(string | null)[][]>;
export type Declare = (columns: string[], from: string) => Promise<Cursor>;

/** `prepare` runs at that moment, and must be quick. `read` may then take as long as it likes. */
export async function withView<Prepared>(
  { db, config, repositories }: Services,
  prepare: (tx: Tx, declare: Declare) => Promise<Prepared>,
  read: (prepared: Prepared, db: Tx) => Promise<void>,
): Promise<void> {
  const held = repositories.snapshotStore === "disk";
  const names: string[] = [];
  const start = async (tx: Tx): Promise<Prepared> => {
    await settle(tx);
    return prepare(tx, async (columns, from) => {
      const name = `backup_${randomBytes(8).toString("hex")}`;
      await tx.$executeRawUnsafe(`
        DECLARE ${name} NO SCROLL CURSOR ${held ? "WITH HOLD" : ""} FOR
        SELECT ${columns.map((column, index) => `${column}::text AS c${String(index)}`).join()} FROM ${from}`);
      names.push(name);
      return fetchAll(held ? db : tx, name);
    });
  };
  const options = { ...UNHURRIED, isolationLevel: "RepeatableRead" } as const;
  if (!held) return db.$transaction(async (tx) => read(await start(tx), tx), options);

  const prepared = await db.$transaction(async (tx) => {
    const started = await start(tx);
    // No heartbeat gets through during the commit.
    await tx.$executeRaw`UPDATE invocation SET lease_expires_at = now() + interval '1 hour' WHERE state = 'leased'`;
    return started;
  }, options);
  try {
    await db.$executeRaw`
      UPDATE invocation SET lease_expires_at = now() + make_interval(secs => ${config.fleet.lease_seconds})
      WHERE state = 'leased'`;
    await read(prepared, db);
  } finally {
    await db.$executeRawUnsafe(names.map((name) => `CLOSE ${name}`).join(";"));
  }
}

async function* fetchAll(db: Tx, name: string): Cursor {
  for (let most = 8; ;) {
    const fetched = await db.$queryRawUnsafe<Record<string, string | null>[]>(`FETCH ${String(most)} FROM ${name}`);
    const rows = fetched.map((row) => Object.values(row));
    if (rows.length > 0) yield rows;
    if (rows.length < most) return;
    const bytes = rows.flat().reduce((sum, value) => sum + (value?.length ?? 0), 1);
    most = Math.min(Math.ceil((most * BATCH_BYTES) / bytes), most * 4, MOST_ROWS);
  }
}
