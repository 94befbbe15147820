import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { ClientBase } from "pg";
import { sha256 } from "../../proto/hash.js";
import { packagePath } from "../../proto/package.js";
import { Failure } from "../../proto/status.js";

// Prisma's own table and lock, so that its tools agree with us, but without its engine.
const PRISMA_LOCK = 72707369;
const CREATE_TABLE = `CREATE TABLE IF NOT EXISTS _prisma_migrations (
  id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
  migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
  started_at timestamptz NOT NULL DEFAULT now(), applied_steps_count integer NOT NULL DEFAULT 0)`;

export function readMigrations(): { name: string; sql: string }[] {
  const folder = packagePath("control-plane", "prisma", "migrations");
  return readdirSync(folder)
    .filter((name) => /^\d+_/.test(name))
    .sort()
    .map((name) => ({ name, sql: readFileSync(`${folder}/${name}/migration.sql`, "utf8") }));
}

/** One connection, inside a transaction. */
export interface Session {
  /** With no values, `sql` may hold several statements. */
  run(sql: string, ...values: string[]): Promise<unknown>;
  rows<Row>(sql: string): Promise<Row[]>;
}

/** All pending migrations apply together or not at all. Any number of replicas may call this at once. */
export async function migrate(client: ClientBase): Promise<void> {
  const session: Session = {
    run: (sql, ...values) => client.query(sql, values),
    rows: async (sql) => (await client.query(sql)).rows as never[],
  };
  await client.query("BEGIN");
  try {
    await lockSchema(session);
    await applyMigrations(session);
    await client.query("COMMIT");
  } catch (error) {
    await client.query("ROLLBACK");
    throw error;
  }
}

/** Until the transaction ends, no server can start on this database. */
export async function lockSchema(session: Session): Promise<void> {
  await session.run(`SELECT pg_advisory_xact_lock(${String(PRISMA_LOCK)})`);
}

/** Applies those of the `migrations` that the database lacks. */
export async function applyMigrations(session: Session, migrations = readMigrations()): Promise<void> {
  await session.run(CREATE_TABLE);
  const rows = await session.rows<{ name: string }>("SELECT migration_name AS name FROM _prisma_migrations");
  const unknown = rows.find((row) => !migrations.some(({ name }) => name === row.name));
  if (unknown) {
    throw new Failure(
      "needs_context",
      `A later release migrated this database (${unknown.name}). Upgrade Countersign.`,
    );
  }
  for (const { name, sql } of migrations.filter(({ name }) => !rows.some((row) => row.name === name))) {
    await session.run(sql);
    await session.run(
      `INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count)
       VALUES ($1, $2, $3, now(), 1)`,
      randomUUID(),
      sha256(sql),
      name,
    );
  }
}
