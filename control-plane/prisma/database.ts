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

export interface Opening {
  /** It is about to be replaced, so it is not migrated. */
  asItIs?: boolean;
  /** Others wait for its locks, and if it freezes or is cut off, only the database can end its transactions. */
  replica?: boolean;
}

export async function connectDatabase(config: pg.PoolConfig, { asItIs, replica }: Opening = {}): Promise<Database> {
  // Compiling a query takes longer than running any of ours.
  const settings = [
    "jit = off",
    ...(replica ? [`idle_in_transaction_session_timeout = ${String(TRANSACTION_MS)}`] : []),
  ];
  // The adapter shifts timestamps unless the session is in UTC.
  const pool = new pg.Pool({
    ...config,
    application_name: APPLICATION,
    options: "-c TimeZone=UTC",
    // A pooler would refuse these among the options.
    // eslint-disable-next-line @typescript-eslint/no-misused-promises -- the pool awaits it, though its types do not say so
    onConnect: (client) => client.query(settings.map((setting) => `SET ${setting}`).join(";")),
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
    adapter: new PrismaPg(pool),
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
