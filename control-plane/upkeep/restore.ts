import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { OWNER } from "../../proto/actor.js";
import { damaged, tooNew, type Contents } from "../../proto/backup-archive.js";
import { Failure, messageOf } from "../../proto/status.js";
import { clip, listSome } from "../../proto/text.js";
import { appendToLedger, checkLedger } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import { applyMigrations, lockSchema, readMigrations, type Session } from "../prisma/migrate.js";
import type { Vault } from "../remotes/vault.js";
import { packsFolder } from "../repos/blobs.js";
import { cacheFolder } from "../repos/cache.js";
import { listObjects, settle, UNHURRIED } from "./catalogue.js";
import { requireAlone, type Destination } from "./destination.js";
import { load, type Loaded } from "./load.js";
import { adoptSecrets, type Lost, type Secrets } from "./secrets.js";

export interface Restoring extends Destination {
  file: string;
  contents: Contents;
  vault: Vault;
  secrets?: Secrets;
}

export interface Restored {
  /** Those that the backup lacked. */
  migrations: string[];
  unfinished_tasks: number;
  not_carried: Lost & Loaded;
}

export function requireKnownLevel(file: string, { manifest }: Contents): void {
  const known = readMigrations().map(({ name }) => name);
  const later = manifest.migrations.filter((name) => !known.includes(name));
  if (later.length > 0) throw tooNew(file, manifest.release, `migration ${listSome(later, 5)}`);
}

/** One transaction replaces the whole schema. Packs on disk are named by their content, so they can be added before it commits. */
export async function replaceStore(db: Db, restoring: Restoring): Promise<Restored> {
  const { home, databaseUrl } = restoring;
  const folder = packsFolder(home);
  const onDisk = (): string[] => (databaseUrl === undefined && existsSync(folder) ? readdirSync(folder) : []);
  let wanted = new Set(onDisk());
  try {
    const { restored, packs } = await db.$transaction(
      async (tx) => ({
        restored: await replace(tx, restoring),
        packs: await tx.pack.findMany({ where: { store: "disk" }, select: { sha256: true } }),
      }),
      UNHURRIED,
    );
    wanted = new Set(packs.map(({ sha256 }) => sha256));
    return restored;
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(
      "transport_error",
      `The restore failed, and nothing was changed: ${clip(messageOf(error).trim().split("\n").at(-1) ?? "", 500)}\nNext: mend that and restore again, or use another backup`,
    );
  } finally {
    for (const name of onDisk()) if (!wanted.has(name)) rmSync(join(folder, name), { force: true });
  }
}

async function replace(tx: Tx, restoring: Restoring): Promise<Restored> {
  const { file, contents, home, databaseUrl, vault, secrets } = restoring;
  const { manifest, checksum } = contents;
  const session: Session = {
    run: (sql, ...values) => tx.$executeRawUnsafe(sql, ...values),
    rows: (sql) => tx.$queryRawUnsafe(sql),
  };
  await settle(tx);
  await lockSchema(session);
  if (databaseUrl) await requireAlone(tx);
  for (const { type, identity } of await listObjects(tx)) {
    await session.run(`DROP ${type} IF EXISTS ${identity} CASCADE`);
  }

  const migrations = readMigrations();
  const isHeld = ({ name }: { name: string }): boolean => manifest.migrations.includes(name);
  await applyMigrations(session, migrations.filter(isHeld));
  const loaded = await load(tx, { ...restoring, snapshotStore: databaseUrl ? "database" : "disk" });
  await applyMigrations(session, migrations);

  const { entries, head, broken_at } = await checkLedger(tx as Db);
  if (broken_at !== null) throw damaged(file, `its ledger's chain breaks at entry ${String(broken_at)}`);
  if (head !== manifest.ledger.hash) throw damaged(file, `its ledger ends at the wrong entry, ${String(entries)}`);

  await tx.token.deleteMany({ where: { use: { not: "api" } } });
  await tx.pushLock.deleteMany();
  // Any runner that is still there checks in again.
  await tx.runnerProcess.updateMany({ data: { stopped: true } });
  const not_carried = { ...(await adoptSecrets(tx, vault, manifest.keys, secrets)), ...loaded };
  const { release, created_at } = manifest;
  const data = { checksum, release, created_at, not_carried, by: { kind: "user", name: OWNER } };
  await appendToLedger(tx, null, [{ type: "backup_restored", data }]);
  // Before the commit, since a cache may be lost at any time, and must not outlive its store.
  rmSync(cacheFolder(home), { recursive: true, force: true });
  return {
    migrations: migrations.filter((migration) => !isHeld(migration)).map(({ name }) => name),
    unfinished_tasks: await tx.task.count({ where: { state: { in: ["queued", "running"] } } }),
    not_carried,
  };
}
