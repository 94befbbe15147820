import type { Command } from "commander";
import { collect } from "./flag-values.js";
import type { Add } from "./program.js";

export function addLedgerCommands(add: Add, administration: Command): void {
  const admin = (): Promise<typeof import("./admin/ledger.js")> => import("./admin/ledger.js");
  const key = administration.command("key").description("the keys that sign receipts");
  add("show", "print every public key as PEM, to pin", async () => (await admin()).showKeys, key);
  add("rotate", "sign with a new key from now on; old receipts stay valid", async () => (await admin()).rotateKey, key);
  const ledger = administration.command("ledger").description("the record of all that happened");
  takeKeys(add("check", "recompute the ledger's hash chain", async () => (await admin()).checkLedger, ledger)).option(
    "--receipt <file>",
    "also require that the chain still holds the entry that this receipt names",
  );
}

export function takeKeys(command: Command): Command {
  return command.option(
    "--key <file>",
    "public keys to trust; repeatable (default: COUNTERSIGN_PUBLIC_KEY, or else those of this home's server)",
    collect,
  );
}
