import { PrismaPg } from "@prisma/adapter-pg";
import pg from "pg";
import { Failure, messageOf } from "../../proto/status.js";
import { PrismaClient, type Prisma } from "./generated/client.js";
import { migrate } from "./migrate.js";

export type Db = PrismaClient;
/** The embedded database has one connection, so inside a transaction every query must go through this. */
export type Tx = Prisma.TransactionClient;

export interface Database {
  db: Db;
  close(): Promise<void>;
}

/** By which a restore knows that a replica is connected. */
export const APPLICATION = "countersign";

const TRANSACTION_MS = 60_000;
/** Not `FETCH`, whose columns change with its cursor. */
const PREPARED = { most: 300, length: 3000, kinds: /^\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b/ };

export interface Opening {
  /** It is about to be replaced, so it is not migrated. */
  asItIs?: boolean;
  /** Others wait for its locks, and if it freezes or is cut off, only the database can end its transactions. */
  replica?: boolean;
}

/** With `prepare`, a statement is parsed only once. A pooler, or another replica's migration, could undo that. */
export async function connectDatabase(
  config: pg.PoolConfig,
  { asItIs, replica }: Opening = {},
  { prepare = false } = {},
): Promise<Database> {
  // Compiling a query takes longer than running any of ours.
  const settings = [
    "SET jit = off",
    ...(replica ? [`SET idle_in_transaction_session_timeout = ${String(TRANSACTION_MS)}`] : []),
  ];
  // The adapter shifts timestamps unless the session is in UTC.
  const pool = new pg.Pool({
    ...config,
    application_name: APPLICATION,
    options: "-c TimeZone=UTC",
    // A pooler would refuse these among the options.
    // eslint-disable-next-line @typescript-eslint/no-misused-promises -- the pool awaits it, though its types do not say so
    onConnect: (client) => client.query(settings.join(";")),
  });
  // An idle connection that drops is replaced when it is next needed.
  pool.on("error", () => undefined);
  try {
    const client = await pool.connect();
    try {
      if (!asItIs) await migrate(client);
    } finally {
      client.release();
    }
  } catch (error) {
    await pool.end();
    throw error instanceof Failure
      ? error
      : new Failure("transport_error", `Cannot open the database: ${messageOf(error)}.`);
  }
  const db = new PrismaClient({
    adapter: new PrismaPg(pool, { statementNameGenerator: prepare ? statementNames() : undefined }),
    transactionOptions: { maxWait: 60_000, timeout: TRANSACTION_MS },
  });
  return {
    db,
    async close() {
      await db.$disconnect();
      await pool.end();
    },
  };
}

/** A list of values makes a statement for each length, so past the limit they go unnamed. */
function statementNames(): (query: { sql: string }) => string {
  const names = new Map<string, string>();
  return ({ sql }) => {
    if (!names.has(sql) && names.size < PREPARED.most && sql.length < PREPARED.length && PREPARED.kinds.test(sql)) {
      names.set(sql, `s${String(names.size)}`);
    }
    return names.get(sql) ?? "";
  };
}
