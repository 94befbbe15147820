import type { Command } from "commander";
import type { Add } from "./program.js";

export function addUpkeepCommands(add: Add, administration: Command): void {
  const cleaning = (): Promise<typeof import("./admin/clean.js")> => import("./admin/clean.js");
  add(
    "backup <file>",
    "save the whole store in one file, while the server runs",
    async () => (await import("./admin/backup.js")).backup,
    administration,
  )
    .option("--passphrase", "ask for one, under which signing keys and forge tokens can move to any server")
    .option("-y, --yes", "replace an existing file without asking");
  add(
    "restore <file>",
    "replace the store of this home, or of COUNTERSIGN_DATABASE_URL, with a backup; the server must be stopped",
    async () => (await import("./admin/restore.js")).restore,
    administration,
  )
    .option("--no-passphrase", "do without the backup's passphrase, and what only it opens")
    .option("-y, --yes", "replace what is stored without asking");
  add(
    "retention",
    "show what is stored, and how long it is kept",
    async () => (await cleaning()).retention,
    administration,
  );
  add("clean", "remove old logs, snapshots and leftovers", async () => (await cleaning()).clean, administration)
    .option("--older-than <duration>", "such as 90d, in place of every setting under retention")
    .option("--dry-run", "only say what would be removed")
    .option("-y, --yes", "do not ask first");
}
