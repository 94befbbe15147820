import type { Command } from "commander";
import { collect, integer } from "./flag-values.js";
import type { Add } from "./program.js";

export function addLedgerCommands(add: Add, administration: Command): void {
  const admin = (): Promise<typeof import("./admin/ledger.js")> => import("./admin/ledger.js");
  const key = administration.command("key").description("the keys that sign receipts");
  add("show", "print every public key as PEM, to pin", async () => (await admin()).showKeys, key);
  add("rotate", "sign with a new key from now on; old receipts stay valid", async () => (await admin()).rotateKey, key);
  const ledger = administration.command("ledger").description("the record of all that happened");
  const entries = (): Promise<typeof import("./admin/ledger-entries.js")> => import("./admin/ledger-entries.js");
  takeFilters(add("list", "show the newest entries", async () => (await entries()).listLedger, ledger))
    .option("--limit <n>", "how many", integer(1, 1000), 50)
    .option("--before <seq>", "only those older than this entry", integer(1, Number.MAX_SAFE_INTEGER));
  takeFilters(
    add("export", "write entries as JSON Lines, oldest first", async () => (await entries()).exportLedger, ledger),
  )
    .option("-o, --output <file>", "write to this file, and not to standard output")
    .option("-y, --yes", "replace an existing file without asking");
  takeKeys(add("check", "recompute the ledger's hash chain", async () => (await admin()).checkLedger, ledger))
    .option("--file <file>", "check this export, with no server; - is standard input")
    .option("--receipt <file>", "also require that the chain still holds the entry that this receipt names");
}

function takeFilters(command: Command): Command {
  return command
    .option("--task <id>", "only this task's")
    .option("--type <types>", "only these types, with commas between, such as approved,revised")
    .option("--actor <name>", "only what this account did")
    .option("--since <day>", "the first day or month, in UTC, or a number of days such as 7d")
    .option("--until <day>", "the last day or month");
}

export function takeKeys(command: Command): Command {
  return command.option(
    "--key <file>",
    "public keys to trust; repeatable (default: COUNTERSIGN_PUBLIC_KEY, or else those of this home's server)",
    collect,
  );
}
