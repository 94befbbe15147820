import { LedgerCheck } from "../../proto/api.js";
import type { LedgerEntry } from "../../proto/ledger.js";
import { formatKeys, KeyList } from "../../proto/receipt.js";
import { LedgerPage } from "../../proto/search.js";
import { Failure } from "../../proto/status.js";
import { count, visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { ok, tell, type Options, type Report } from "../output.js";
import { readPinnedKeys, readReceipt } from "../receipts/files.js";
import { checkExport } from "./ledger-file.js";

export async function showKeys(options: Options): Promise<Report> {
  const { keys } = await (await connect(options)).get("/keys", KeyList);
  return { ...ok(`The server has ${count(keys.length, "key")}.`, { keys }), text: visible(formatKeys(keys)) };
}

export async function rotateKey(options: Options): Promise<Report> {
  const { keys } = await (await connect(options)).post("/keys/rotate", {}, KeyList);
  return ok(
    `Receipts are now signed by the key ${String(keys[0]?.id)}.\nNext: countersign admin key show, and pin what it prints wherever receipts are verified`,
    { keys },
  );
}

export async function checkLedger(
  options: Options & { file?: string; receipt?: string; key?: string[] },
): Promise<Report> {
  const { file, receipt: path } = options;
  if (path === undefined && options.key?.length) {
    tell("--key has no effect without --receipt: no signature is checked.");
  }
  const receipt = path === undefined ? undefined : await readReceipt(path, await readPinnedKeys(options.key));
  const seq = receipt?.statement.predicate.ledger.seq;
  const { check, message, named } = await (file === undefined ? checkServer(options, seq) : checkFile(file, seq));
  if (!receipt) return ok(message, check);
  const { task, ledger } = receipt.statement.predicate;
  // A chain that was cut short, or rewritten with new hashes, is whole by itself. Only a signed head shows it.
  if (named?.hash !== ledger.hash) {
    throw new Failure(
      "approval_stale",
      `The ledger no longer holds entry ${String(ledger.seq)} as the receipt of task ${task} has it: the chain was ${named ? "rewritten" : "cut short"}, or is another server's.\nNext: compare the database with a backup`,
    );
  }
  return ok(`${message}\nUp to entry ${String(ledger.seq)}, it is as it was when task ${task} was approved.`, check);
}

interface Checked {
  check: object;
  message: string;
  /** The entry with the number that was asked for. */
  named?: LedgerEntry;
}

async function checkServer(options: Options, seq?: number): Promise<Checked> {
  const client = await connect(options);
  const check = await client.get("/ledger/check", LedgerCheck);
  if (check.broken_at !== null) {
    throw new Failure(
      "approval_stale",
      `The ledger's chain breaks at entry ${String(check.broken_at)}: it was changed or removed.`,
      check,
    );
  }
  const page = seq === undefined ? undefined : await client.get(`/ledger?after=${String(seq - 1)}&limit=1`, LedgerPage);
  return { check, message: describeWhole(check), named: page?.entries[0] };
}

async function checkFile(file: string, seq?: number): Promise<Checked> {
  let named: LedgerEntry | undefined;
  const check = await checkExport(file, (entry) => {
    if (entry.seq === seq) named = entry;
  });
  if (check.whole) return { check, message: describeWhole(check), named };
  if (seq !== undefined) {
    throw new Failure(
      "needs_context",
      "A receipt vouches only for a whole chain, and this export is a part of one.\nNext: export with no filter, as a viewer of every repository",
    );
  }
  const message = `Each of the ${String(check.entries)} entries matches its hash. The export is only a part of the ledger, so it cannot show that none is missing.`;
  return { check, message };
}

function describeWhole({ entries, head }: { entries: number; head: string }): string {
  return `The ledger's chain is whole, up to entry ${String(entries)}: ${head}`;
}
