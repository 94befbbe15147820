import { createPublicKey } from "node:crypto";
import { canonicalJson } from "../../proto/hash.js";
import { parseJson } from "../../proto/json.js";
import { Claims } from "../../proto/receipt.js";
import { Envelope, FLAWS, openReceipt, type Receipt } from "../../proto/receipt-envelope.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { failureFor } from "../endings.js";
import { KEY_VARIABLE } from "../remotes/vault.js";
import { isMax } from "../review/authority.js";
import type { Services } from "../services.js";
import { isApproved } from "../tasks/binding.js";
import { undeliverable } from "../tasks/lifecycle/explain.js";
import { claimsOf } from "./claims.js";

/**
 * The receipt of an approved task, provided that it still says what the stored task says. Whoever can write to the
 * database can recompute every hash, but cannot sign. Undefined for an approval that is older than receipts.
 */
export async function loadReceipt({ db, keyring }: Services, task: Task): Promise<Receipt | undefined> {
  const { id, approval } = task;
  const details = { id, applied: false };
  if (!approval || !isApproved(task, approval.binding)) {
    throw failureFor(undeliverable(task), details);
  }
  const stale = (what: string, next = "run the task again"): Failure =>
    new Failure("approval_stale", `The receipt of task ${id} ${what}.\nNext: ${next}`, details);

  const row = await db.receipt.findFirst({ where: { taskId: id }, orderBy: { id: "desc" } });
  if (!row) {
    if (task.mode_reason === undefined && task.approvals === undefined && !isMax(task)) return undefined;
    throw stale("is missing from the database");
  }
  const envelope = Envelope.safeParse(parseJson(row.envelope)).data;
  if (!envelope) throw stale("is damaged");
  const keys = (await keyring.trusted(db)).map(({ pem }) => createPublicKey(pem));
  const receipt = openReceipt(envelope, keys);
  if (receipt === "unknown_key") {
    throw stale(
      "is signed by a key that this server's secret does not open",
      `give every replica the same ${KEY_VARIABLE}, or put back an earlier secret; if neither changed, someone has written to the database`,
    );
  }
  if (typeof receipt === "string") throw stale(FLAWS[receipt]);

  const claims = claimsOf(task);
  if (!claims) throw stale("names approvals that the stored task no longer has");
  const signed = receipt.statement.predicate;
  const differing = Claims.keyof().options.filter(
    (key) => canonicalJson(signed[key] ?? null) !== canonicalJson(claims[key] ?? null),
  );
  if (differing.length > 0) throw stale(`differs from the stored task in: ${differing.join(", ")}`);
  return receipt;
}
