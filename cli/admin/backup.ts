import fs from "node:fs";
import { resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { Passphrase, PASSPHRASE_VARIABLE } from "../../proto/backup.js";
import { checkArchive, type Contents } from "../../proto/backup-archive.js";
import type { Client } from "../../proto/client.js";
import { Failure, messageOf } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { connect } from "../connect.js";
import { saveWhole } from "../files/save.js";
import { parseFlag } from "../flags.js";
import { variable } from "../home.js";
import { isInteractive, ok, type Report } from "../output.js";
import { formatBytes } from "../render/units.js";
import type { Confirming } from "../terminal/confirm.js";
import { ask } from "../terminal/prompt.js";

interface BackupOptions extends Confirming {
  passphrase?: boolean;
}

export const CONFIG_NOTE = "A backup holds no config.yaml, and no provider's key";

export async function backup(typed: string, options: BackupOptions): Promise<Report> {
  if (typed === "-") {
    throw new Failure(
      "needs_context",
      "A backup is read back and checked, so it cannot go to standard output.\nNext: name a file to write",
    );
  }
  const file = resolve(typed);
  const { contents, passphrase } = await saveWhole(file, options, async (partial) => {
    const chosen = await choosePassphrase(options);
    return { contents: await download(await connect(options), chosen, partial), passphrase: chosen !== undefined };
  });
  const { size: bytes } = fs.statSync(file);
  const secrets = passphrase
    ? "Its signing keys and forge tokens open with the passphrase. The rest, with your source code, is not encrypted."
    : "It holds your source code, unencrypted. Its signing keys and forge tokens open only with this server's secret; to move them without that, add --passphrase.";
  const summary = summarise(contents);
  return ok(
    `Wrote ${file} (${formatBytes(bytes)}): ${describe(summary)}.\n${secrets}\n${CONFIG_NOTE}: keep a copy of those too.`,
    { file, bytes, ...summary, passphrase },
  );
}

async function choosePassphrase(options: BackupOptions): Promise<string | undefined> {
  const given = variable(PASSPHRASE_VARIABLE);
  if (given !== undefined) return parseFlag(PASSPHRASE_VARIABLE, Passphrase, given);
  if (!options.passphrase) return undefined;
  if (!isInteractive(options)) {
    throw new Failure("needs_context", `--passphrase needs a terminal to ask in.\nNext: set ${PASSPHRASE_VARIABLE}`);
  }
  const typed = await ask("Passphrase:", { hidden: true });
  if (typed === undefined) throw new Failure("cancelled", "No backup was written.");
  const passphrase = parseFlag("The passphrase", Passphrase, typed);
  if ((await ask("Once more:", { hidden: true })) === passphrase) return passphrase;
  throw new Failure("needs_context", "The two passphrases differ. No backup was written.\nNext: repeat the command");
}

/** It is read back, so that a backup which could not be restored never takes the place of one that could. */
async function download(client: Client, passphrase: string | undefined, path: string): Promise<Contents> {
  const reply = await client.stream("/backup", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: Buffer.from(JSON.stringify({ passphrase })),
  });
  await pipeline(reply, fs.createWriteStream(path, { flush: true })).catch((error: unknown) => {
    throw new Failure(
      "transport_error",
      `The backup broke off, and no file was written: ${messageOf(error)}.\nNext: check the free disk here and the server's log, and try again`,
    );
  });
  return checkArchive(path);
}

interface Summary extends Record<"tasks" | "deltas" | "receipts" | "packs" | "ledger_entries", number> {
  created_at: string;
  checksum: string;
}

export function summarise({ manifest, checksum, rows, packs }: Contents): Summary {
  const [tasks = 0, deltas = 0, receipts = 0] = ["task", "delta", "receipt"].map((table) => rows.get(table));
  const { created_at, ledger } = manifest;
  return { created_at, checksum, tasks, deltas, receipts, packs, ledger_entries: ledger.seq };
}

export function describe({ tasks, deltas, receipts, ledger_entries }: Summary): string {
  const counts = [count(tasks, "task"), count(deltas, "delta"), count(receipts, "receipt")];
  return `${counts.join(", ")} and the ledger up to entry ${String(ledger_entries)}`;
}
