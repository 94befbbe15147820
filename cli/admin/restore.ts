import { accessSync, constants, existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { KEY_VARIABLE, Vault } from "../../control-plane/remotes/vault.js";
import {
  countOccupants,
  openDestination,
  requireAlone,
  type Occupants,
} from "../../control-plane/upkeep/destination.js";
import { replaceStore, requireKnownLevel, type Restored, type Restoring } from "../../control-plane/upkeep/restore.js";
import { unlockSecrets, type Secrets } from "../../control-plane/upkeep/secrets.js";
import { PASSPHRASE_VARIABLE } from "../../proto/backup.js";
import { checkArchive, type Contents } from "../../proto/backup-archive.js";
import { Failure, messageOf } from "../../proto/status.js";
import { count, listSome } from "../../proto/text.js";
import { remotePlace } from "../connect.js";
import { homePath, readHomeFile, variable, writeHomeFile } from "../home.js";
import { serverLock, TEAM_FILE } from "../local-server.js";
import { isInteractive, ok, type Report } from "../output.js";
import { lockHome } from "../service/lock.js";
import { confirm, type Confirming } from "../terminal/confirm.js";
import { ask } from "../terminal/prompt.js";
import { CONFIG_NOTE, describe, summarise } from "./backup.js";

interface RestoreOptions extends Confirming {
  passphrase: boolean;
}

const REVOKED_AGAIN = "Tokens that were revoked, and roles that were taken away, since the backup was made work again";

export async function restore(typed: string, options: RestoreOptions): Promise<Report> {
  const file = resolve(typed);
  const databaseUrl = variable("COUNTERSIGN_DATABASE_URL");
  requireLocalStore(databaseUrl, options);
  requireReadable(file);
  const vault = new Vault(homePath(), process.env[KEY_VARIABLE]);
  const contents = await checkArchive(file);
  requireKnownLevel(file, contents);

  const lock = await lockHome(
    serverLock(),
    `A server holds ${homePath()}. Nothing was changed.\nNext: countersign stop, and restore again`,
  );
  try {
    const secrets = await openSecrets(contents, options);
    const restoring = { file, contents, home: homePath(), databaseUrl, vault, secrets };
    const restored = await replaceOnceAgreed(restoring, options);
    // Or the next command would start an embedded server beside it.
    if (databaseUrl) writeHomeFile(TEAM_FILE, "");
    return ok(explain(restoring, restored, options), { file, ...summarise(contents), ...restored });
  } finally {
    lock.release();
  }
}

function requireLocalStore(databaseUrl: string | undefined, options: RestoreOptions): void {
  // A database's URL says which store is meant, unless a flag says otherwise.
  const place = databaseUrl && options.server === undefined ? undefined : remotePlace(options);
  if (place !== undefined) {
    throw new Failure(
      "needs_context",
      `A restore writes to the store itself, and cannot go through the server at ${place}.\nNext: run it on that server's machine, or add --server local to replace this home's own store`,
    );
  }
  if (!databaseUrl && readHomeFile(TEAM_FILE) !== undefined) {
    throw new Failure(
      "needs_context",
      `The server of ${homePath()} uses PostgreSQL.\nNext: set COUNTERSIGN_DATABASE_URL, or another COUNTERSIGN_HOME for an embedded copy`,
    );
  }
}

function requireReadable(file: string): void {
  try {
    accessSync(file, constants.R_OK);
    if (!statSync(file).isFile()) throw new Error("it is not a plain file");
  } catch (error) {
    throw new Failure(
      "needs_context",
      `Cannot read ${file}: ${messageOf(error)}.\nNext: name a file that countersign admin backup wrote`,
    );
  }
}

async function openSecrets({ manifest }: Contents, options: RestoreOptions): Promise<Secrets | undefined> {
  if (!manifest.secrets || !options.passphrase) return undefined;
  const passphrase =
    variable(PASSPHRASE_VARIABLE) ??
    (isInteractive(options) ? await ask("The backup's passphrase:", { hidden: true }) : undefined);
  if (passphrase !== undefined) return unlockSecrets(manifest.secrets, passphrase);
  throw new Failure(
    "needs_context",
    `The backup's signing keys and forge tokens are under a passphrase. Nothing was changed.\nNext: set ${PASSPHRASE_VARIABLE}, or add --no-passphrase to do without them`,
  );
}

async function replaceOnceAgreed(restoring: Restoring, options: RestoreOptions): Promise<Restored> {
  const database = await openDestination(restoring);
  try {
    if (restoring.databaseUrl) await requireAlone(database.db);
    const removes = await countOccupants(database.db);
    if (removes) await confirm(describeLoss(restoring, removes), options, { removes });
    return await replaceStore(database.db, restoring);
  } finally {
    await database.close();
  }
}

/** Never with the URL's password. */
function placeOf({ home, databaseUrl }: Restoring): string {
  if (!databaseUrl) return `the embedded database of ${home}`;
  if (!URL.canParse(databaseUrl)) return "the database at COUNTERSIGN_DATABASE_URL";
  const { host, pathname } = new URL(databaseUrl);
  return `the PostgreSQL database ${host}${pathname}`;
}

function describeLoss(restoring: Restoring, { tables, tasks, receipts, accounts, ledger_entries }: Occupants): string {
  const summary = summarise(restoring.contents);
  const counts = [count(tasks, "task"), count(receipts, "receipt"), count(accounts, "account")];
  return [
    `This removes all ${count(tables, "table")} of ${placeOf(restoring)}: ${counts.join(", ")} and the ledger up to entry ${String(ledger_entries)}.`,
    `In their place comes the backup of ${summary.created_at}: ${describe(summary)}.`,
    `${REVOKED_AGAIN}.`,
  ].join("\n");
}

function explain(restoring: Restoring, restored: Restored, options: RestoreOptions): string {
  const { contents, databaseUrl, vault } = restoring;
  const { migrations, unfinished_tasks, not_carried } = restored;
  const { signing_keys, forge_tokens, foreign_tables, missing_packs } = not_carried;
  const config = resolve(options.config ?? homePath("config.yaml"));
  const lines = [
    `Restored ${describe(summarise(contents))} into ${placeOf(restoring)}. The ledger's chain is whole.`,
    migrations.length > 0 &&
      `The backup is from an earlier release, and took ${count(migrations.length, "migration")}.`,
    unfinished_tasks > 0 && `${count(unfinished_tasks, "unfinished task")} will go on when the server starts.`,
    signing_keys.length > 0 &&
      `Not carried: the private half of the signing key ${listSome(signing_keys)}. Its receipts stay valid. The server will sign with a new key: pin what countersign admin key show then prints.`,
    forge_tokens.length > 0 &&
      `Not carried: the forge token of ${listSome(forge_tokens)}. Give each again with countersign repo token NAME --token-env VARIABLE.`,
    signing_keys.length + forge_tokens.length > 0 &&
      `To carry them, restore again with the old server's secret at the end of ${KEY_VARIABLE}, or from a backup with a passphrase.`,
    foreign_tables.length > 0 && `Not carried, as they are not Countersign's: the tables ${listSome(foreign_tables)}.`,
    missing_packs > 0 &&
      `Not carried: ${count(missing_packs, "pack")} that the old store had already lost or damaged. Their repositories' diffs may fail.`,
    databaseUrl &&
      !vault.isShared &&
      `${KEY_VARIABLE} is not set, so the keys are sealed under ${homePath("secret-key")}. Give every replica that secret in ${KEY_VARIABLE}.`,
    `Browsers must sign in again. ${REVOKED_AGAIN}: check countersign admin token list.`,
    !existsSync(config) && `${CONFIG_NOTE}: copy the old server's to ${config}.`,
    `Next: countersign ${databaseUrl ? "serve" : "list"}`,
  ];
  return lines.filter(Boolean).join("\n");
}
