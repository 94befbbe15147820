import { join } from "node:path";
import { Failure, messageOf } from "../../proto/status.js";
import { listSome } from "../../proto/text.js";
import { APPLICATION, connectDatabase, type Database, type Tx } from "../prisma/database.js";
import { listObjects, MIGRATIONS_TABLE } from "./catalogue.js";

/** The store that a restore replaces. The caller holds the home's lock. */
export interface Destination {
  home: string;
  /** Without it, the database is embedded in `home`. */
  databaseUrl?: string;
}

export interface Occupants {
  tables: number;
  tasks: number;
  receipts: number;
  accounts: number;
  ledger_entries: number;
}

export async function openDestination({ home, databaseUrl }: Destination): Promise<Database> {
  const opening = { asItIs: true };
  if (databaseUrl) {
    return connectDatabase({ connectionString: databaseUrl, connectionTimeoutMillis: 30_000, max: 1 }, opening);
  }
  const folder = join(home, "database");
  return (await import("../prisma/embedded.js")).openEmbeddedDatabase(folder, opening).catch((error: unknown) => {
    throw new Failure(
      "transport_error",
      `Cannot open the database in ${folder}: ${messageOf(error)}\nNext: move that folder aside, and restore again`,
    );
  });
}

/** A replica of an earlier release has no name, but it does have our role. */
export async function requireAlone(db: Tx): Promise<void> {
  const others = await db.$queryRaw<{ who: string }[]>`
    SELECT DISTINCT coalesce(nullif(application_name, ''), 'a program') || ' at ' || coalesce(host(client_addr), 'its own host') AS who
    FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND coalesce(backend_type = 'client backend', true)
      AND (application_name = ${APPLICATION} OR usename = current_user)`;
  if (others.length === 0) return;
  throw new Failure(
    "needs_context",
    `The database is in use by ${listSome(others.map(({ who }) => who))}. Nothing was changed.\nNext: stop every replica, and restore again`,
  );
}

/** Undefined if it is empty. It may be at any release's level. */
export async function countOccupants(db: Tx): Promise<Occupants | undefined> {
  const tables = (await listObjects(db)).flatMap(({ type, name }) => (type === "table" ? String(name) : []));
  if (tables.length === 0) return undefined;
  if (![MIGRATIONS_TABLE, "ledger_entry"].every((name) => tables.includes(name))) {
    throw new Failure(
      "needs_context",
      `The database is not Countersign's, and has tables of its own: ${listSome(tables, 5)}. Nothing was changed.\nNext: point COUNTERSIGN_DATABASE_URL at an empty database`,
    );
  }
  const rows = async (table: string): Promise<number> => {
    if (!tables.includes(table)) return 0;
    const [row] = await db.$queryRawUnsafe<{ count: bigint }[]>(`SELECT count(*) FROM ${table}`);
    return Number(row?.count);
  };
  return {
    tables: tables.length,
    tasks: await rows("task"),
    receipts: await rows("receipt"),
    accounts: await rows("principal"),
    ledger_entries: await rows("ledger_entry"),
  };
}
