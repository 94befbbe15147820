import { writeArchive, type Part } from "../../proto/backup-archive.js";
import { BACKUP_VERSION, type BackupManifest } from "../../proto/backup.js";
import { packageVersion } from "../../proto/package.js";
import { readHead } from "../ledger/ledger.js";
import type { Tx } from "../prisma/database.js";
import { blobStores, storeOf } from "../repos/blobs.js";
import type { Services } from "../services.js";
import { listSequences, listTables, quote } from "./catalogue.js";
import { lockSecrets, readSecrets, type Secrets } from "./secrets.js";
import { withView, type Cursor, type Declare } from "./view.js";

interface Moment {
  manifest: BackupManifest;
  secrets: Secrets;
  tables: Map<string, Cursor>;
  packs: Cursor;
}

/** The caller holds the upkeep lock. Only a clean-up removes a blob, so blobs need not be part of the view. */
export function writeBackup(
  services: Services,
  destination: NodeJS.WritableStream,
  passphrase: string | undefined,
): Promise<void> {
  return writeArchive(destination, (add) =>
    withView(
      services,
      (tx, declare) => capture(services, tx, declare),
      async ({ manifest, secrets, tables, packs }, db) => {
        const locked = passphrase === undefined ? undefined : await lockSecrets(secrets, passphrase);
        await add({ type: "manifest", manifest: { ...manifest, secrets: locked } });
        for (const [table, cursor] of tables) for await (const rows of cursor) await add({ type: "rows", table, rows });
        for await (const part of readPacks(db, services.home, packs)) await add(part);
      },
    ),
  );
}

async function capture(services: Services, tx: Tx, declare: Declare): Promise<Moment> {
  const catalogue = await listTables(tx);
  const tables = new Map<string, Cursor>();
  for (const { name, columns } of catalogue) {
    tables.set(
      name,
      await declare(
        columns.map((column) => quote(column.name)),
        `ONLY ${quote(name)}`,
      ),
    );
  }
  const migrations = await tx.$queryRaw<{ name: string }[]>`
    SELECT migration_name AS name FROM _prisma_migrations ORDER BY 1`;
  const manifest: BackupManifest = {
    version: BACKUP_VERSION,
    release: packageVersion(),
    created_at: new Date().toISOString(),
    migrations: migrations.map(({ name }) => name),
    tables: catalogue.map(({ name, columns }) => ({ name, columns: columns.map((column) => column.name) })),
    sequences: (await listSequences(tx)).flatMap(({ name, value }) => (value === null ? [] : { name, value })),
    ledger: await readHead(tx),
    keys: (await services.keyring.trusted(tx)).map(({ pem }) => pem),
  };
  const packs = await declare(["sha256", "min(store)"], "pack GROUP BY sha256");
  return { manifest, secrets: await readSecrets(services, tx), tables, packs };
}

/** A store that has lost a pack can still be backed up. A restore counts what is missing. */
async function* readPacks(db: Tx, home: string, packs: Cursor): AsyncGenerator<Part> {
  const stores = blobStores(db, home);
  for await (const rows of packs) {
    for (const [sha256, name] of rows as [string, string][]) {
      const store = stores[storeOf({ store: name })];
      const size = await store.size(sha256);
      if (size > 0) yield { type: "pack", sha256, size, content: store.get(sha256) };
    }
  }
}
