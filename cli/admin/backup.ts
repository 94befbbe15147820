import fs from "node:fs";
import { resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { checkArchive, type Contents } from "../../proto/backup-archive.js";
import { Passphrase, PASSPHRASE_VARIABLE } from "../../proto/backup.js";
import type { Client } from "../../proto/client.js";
import { Failure, messageOf } from "../../proto/status.js";
import { count } from "../../proto/text.js";
import { confirm, type Confirming } from "../confirm.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { variable } from "../home.js";
import { onInterrupt } from "../interrupt.js";
import { isInteractive, ok, type Report } from "../output.js";
import { ask } from "../prompt.js";
import { formatBytes } from "./bytes.js";

interface BackupOptions extends Confirming {
  passphrase?: boolean;
}

export const CONFIG_NOTE = "A backup holds no config.yaml, and no provider's key";

export async function backup(typed: string, options: BackupOptions): Promise<Report> {
  const file = resolve(typed);
  const existing = await agreeToReplace(file, options);
  const passphrase = await choosePassphrase(options);
  // A link stays a link.
  const target = existing ? fs.realpathSync(file) : file;
  const partial = `${target}.${String(process.pid)}.partial`;
  const discard = (): void => {
    fs.rmSync(partial, { force: true });
  };
  writing(file, () => {
    fs.writeFileSync(partial, "", { flag: "wx", mode: 0o600 });
  });
  using _interrupt = onInterrupt(options, () => {
    discard();
    return { version: 1, status: "cancelled", message: "No backup was written." };
  });
  try {
    const contents = await download(await connect(options), passphrase, partial);
    if (!existing) await agreeToReplace(file, options);
    writing(file, () => {
      fs.renameSync(partial, target);
    });
    const { size: bytes } = fs.statSync(target);
    const secrets = passphrase
      ? "Its signing keys and forge tokens open with the passphrase. The rest, with your source code, is not encrypted."
      : "It holds your source code, unencrypted. Its signing keys and forge tokens open only with this server's secret; to move them without that, add --passphrase.";
    const summary = summarise(contents);
    return ok(
      `Wrote ${file} (${formatBytes(bytes)}): ${describe(summary)}.\n${secrets}\n${CONFIG_NOTE}: keep a copy of those too.`,
      { file, bytes, ...summary, passphrase: passphrase !== undefined },
    );
  } finally {
    discard();
  }
}

/** False if there is no such file. */
async function agreeToReplace(file: string, options: Confirming): Promise<boolean> {
  const stats = writing(file, () => fs.statSync(file, { throwIfNoEntry: false }));
  if (!stats) return false;
  if (!stats.isFile()) throw new Failure("needs_context", `${file} is not a plain file.\nNext: name a file to write`);
  await confirm(`This replaces ${file} (${formatBytes(stats.size)}).`, options, { file });
  return true;
}

function writing<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Failure(
      "needs_context",
      `Cannot write ${file}: ${messageOf(error)}.\nNext: name a file in a folder that you can write to`,
    );
  }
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
