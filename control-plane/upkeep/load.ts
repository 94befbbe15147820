import { createHash } from "node:crypto";
import { damaged, readArchive, type Contents, type Part } from "../../proto/backup-archive.js";
import type { BackupManifest, BackupRows } from "../../proto/backup.js";
import type { Tx } from "../prisma/database.js";
import { blobStores, type StoreName } from "../repos/blobs.js";
import { listForeignKeys, listSequences, listTables, quote, type Table } from "./catalogue.js";

export interface Loading {
  file: string;
  /** From an earlier reading of it. */
  contents: Contents;
  home: string;
  snapshotStore: StoreName;
}

export interface Loaded {
  /** The backup's tables that none of its migrations made. */
  foreign_tables: string[];
  /** Packs that were already lost or damaged in the store that was backed up. */
  missing_packs: number;
}

/** Fills a database that is new, and at the backup's level. Every name in a statement is the database's own. */
export async function load(tx: Tx, { file, contents, home, snapshotStore }: Loading): Promise<Loaded> {
  const catalogue = await listTables(tx);
  const tables = matchTables(file, contents.manifest, catalogue);
  const keys = await listForeignKeys(tx);
  const run = (statements: string[]): Promise<unknown> => tx.$executeRawUnsafe(statements.join(";"));
  const names = catalogue.map(({ name }) => quote(name));

  // A superuser could turn both off with one setting. A summary's trigger must not count its rows a second time.
  await run([
    ...keys.map(({ table, name }) => `ALTER TABLE ${table} DROP CONSTRAINT ${quote(name)}`),
    ...names.map((name) => `ALTER TABLE ${name} DISABLE TRIGGER USER; DELETE FROM ${name}`),
  ]);
  let whole = 0;
  let sealed: Set<string> | undefined;
  for await (const part of readArchive(file, contents.checksum)) {
    const table = part.type === "rows" && tables.get(part.table);
    if (table) await insert(tx, file, table, part.rows);
    if (part.type !== "pack") continue;
    // Packs come after the rows. A delta's is always in the database.
    sealed ??= new Set((await tx.delta.findMany({ select: { pack: true } })).map(({ pack }) => pack));
    if (await keepPack(tx, home, sealed.has(part.sha256) ? "database" : snapshotStore, part)) whole += 1;
  }
  await tx.$executeRaw`UPDATE pack SET store = ${snapshotStore}`;
  await tx.$executeRaw`UPDATE pack SET store = 'database' WHERE store = 'disk' AND sha256 IN (SELECT pack FROM delta)`;
  await run([
    ...keys.map(({ table, name, definition }) => `ALTER TABLE ${table} ADD CONSTRAINT ${quote(name)} ${definition}`),
    ...names.map((name) => `ALTER TABLE ${name} ENABLE TRIGGER USER; ANALYZE ${name}`),
  ]);
  for (const { name } of await listSequences(tx)) {
    const value = contents.manifest.sequences.find((each) => each.name === name)?.value;
    if (value) await tx.$executeRaw`SELECT setval(${quote(name)}::regclass, ${value}::bigint)`;
  }

  const [packs] = await tx.$queryRaw<{ count: bigint }[]>`SELECT count(DISTINCT sha256) FROM pack`;
  return {
    foreign_tables: contents.manifest.tables.map(({ name }) => name).filter((name) => !tables.has(name)),
    missing_packs: Number(packs?.count) - whole,
  };
}

/** Each of the database's tables, with its columns in the backup's order. */
function matchTables(file: string, manifest: BackupManifest, catalogue: Table[]): Map<string, Table> {
  return new Map(
    catalogue.map(({ name, columns }) => {
      const given = manifest.tables.find((table) => table.name === name)?.columns ?? [];
      if (given.length !== columns.length || columns.some((column) => !given.includes(column.name))) {
        throw damaged(file, `its table ${name} is not as its migrations make it`);
      }
      return [name, { name, columns: columns.toSorted((a, b) => given.indexOf(a.name) - given.indexOf(b.name)) }];
    }),
  );
}

async function insert(tx: Tx, file: string, { name, columns }: Table, rows: BackupRows): Promise<void> {
  if (rows.some((row) => row.length !== columns.length)) throw damaged(file, `a row of ${name} has the wrong length`);
  await tx.$executeRawUnsafe(
    `INSERT INTO ${quote(name)} (${columns.map((column) => quote(column.name)).join()}) OVERRIDING SYSTEM VALUE
     SELECT ${columns.map(({ type }, index) => `(value ->> ${String(index)})::${type}`).join()}
     FROM jsonb_array_elements($1::text::jsonb)`,
    JSON.stringify(rows),
  );
}

class WrongHash extends Error {}

/** False if it is not what its name says. */
async function keepPack(
  tx: Tx,
  home: string,
  store: StoreName,
  { sha256, content }: Extract<Part, { type: "pack" }>,
): Promise<boolean> {
  async function* checked(): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest("hex") !== sha256) throw new WrongHash();
  }
  try {
    await blobStores(tx, home)[store].put(sha256, checked());
    return true;
  } catch (error) {
    if (!(error instanceof WrongHash)) throw error;
    await tx.blobChunk.deleteMany({ where: { sha256 } });
    return false;
  }
}
