import { LedgerCheck } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import type { Receipt } from "../../proto/receipt-envelope.js";
import { formatKeys, KeyList } from "../../proto/receipt.js";
import { LedgerPage } from "../../proto/search.js";
import { Failure } from "../../proto/status.js";
import { count, visible } from "../../proto/text.js";
import { connect } from "../connect.js";
import { ok, type Options, type Report } from "../output.js";
import { readPinnedKeys, readReceipt } from "../receipts/files.js";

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

export async function checkLedger(options: Options & { receipt?: string; key?: string[] }): Promise<Report> {
  const client = await connect(options);
  const file = options.receipt;
  const receipt = file === undefined ? undefined : await readReceipt(file, await readPinnedKeys(options.key));
  const check = await client.get("/ledger/check", LedgerCheck);
  if (check.broken_at !== null) {
    throw new Failure(
      "approval_stale",
      `The ledger's chain breaks at entry ${String(check.broken_at)}: it was changed or removed.`,
      check,
    );
  }
  const whole = `The ledger's chain is whole, up to entry ${String(check.entries)}: ${check.head}`;
  if (!receipt) return ok(whole, check);
  await requireHead(client, receipt);
  const { task, ledger } = receipt.statement.predicate;
  return ok(`${whole}\nUp to entry ${String(ledger.seq)}, it is as it was when task ${task} was approved.`, check);
}

/** A chain that was cut short, or rewritten with new hashes, is whole by itself. Only a signed head shows it. */
async function requireHead(client: Client, { statement }: Receipt): Promise<void> {
  const { task, ledger } = statement.predicate;
  const [entry] = (await client.get(`/ledger?after=${String(ledger.seq - 1)}`, LedgerPage)).entries;
  if (entry?.hash === ledger.hash) return;
  throw new Failure(
    "approval_stale",
    `The ledger no longer holds entry ${String(ledger.seq)} as the receipt of task ${task} has it: the chain was ${entry ? "rewritten" : "cut short"}, or is another server's.\nNext: compare the database with a backup`,
  );
}
