import type { Tx } from "../prisma/database.js";

// What the database says of itself, so that a backup needs no list of tables.

export interface Table {
  name: string;
  columns: { name: string; type: string }[];
}

export const MIGRATIONS_TABLE = "_prisma_migrations";

/** The manifest names the migrations, and blobs travel as packs. */
const NOT_AS_ROWS = [MIGRATIONS_TABLE, "blob_chunk"];

/** Text then spells every value exactly, and is read alike by any server. No limit of the server's cuts the work short. */
export async function settle(tx: Tx): Promise<void> {
  await tx.$executeRawUnsafe(`
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 3;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`);
}

/** Prisma needs a limit on a transaction, and no backup or restore should meet it. */
export const UNHURRIED = { timeout: 7 * 86_400_000 };

export function quote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export async function listTables(tx: Tx): Promise<Table[]> {
  const tables = await tx.$queryRaw<Table[]>`
    SELECT relname::text AS name,
           json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)) ORDER BY attnum) AS columns
    FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE nspname = current_schema() AND relkind = 'r' AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e')
    GROUP BY relname ORDER BY relname`;
  return tables.filter(({ name }) => !NOT_AS_ROWS.includes(name));
}

export function listSequences(tx: Tx): Promise<{ name: string; value: string | null }[]> {
  return tx.$queryRaw`
    SELECT sequencename::text AS name, last_value::text AS value FROM pg_sequences
    WHERE schemaname = current_schema() ORDER BY 1`;
}

/** `table` is spelt for SQL. */
export function listForeignKeys(tx: Tx): Promise<{ table: string; name: string; definition: string }[]> {
  return tx.$queryRaw`
    SELECT conrelid::regclass::text AS table, conname::text AS name, pg_get_constraintdef(pg_constraint.oid) AS definition
    FROM pg_constraint JOIN pg_namespace n ON n.oid = connamespace WHERE nspname = current_schema() AND contype = 'f'`;
}

/** All that a migration can make, apart from what extensions own. `identity` is spelt for SQL. */
export function listObjects(tx: Tx): Promise<{ type: string; name: string | null; identity: string }[]> {
  return tx.$queryRaw`
    SELECT type, name, identity
    FROM pg_depend d JOIN pg_namespace n ON refclassid = 'pg_namespace'::regclass AND refobjid = n.oid,
         pg_identify_object(classid, objid, 0)
    WHERE nspname = current_schema()
      AND type IN ('table', 'view', 'materialized view', 'sequence', 'function', 'procedure', 'aggregate', 'type')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = d.classid AND objid = d.objid AND deptype = 'e')`;
}
