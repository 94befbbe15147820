import { riskOf } from "../../proto/demands.js";
import { statementOf, type Predicate } from "../../proto/receipt.js";
import { signReceipt } from "../../proto/receipt-envelope.js";
import { Failure } from "../../proto/status.js";
import { isLed } from "../../proto/tree.js";
import { loadCurrentDelta } from "../evidence/deltas.js";
import { spendByTask } from "../gateway/records.js";
import { appendToLedger, readHead } from "../ledger/ledger.js";
import { ownersOf, pathsOf } from "../review/authority.js";
import { servedIn, servedToWorkers } from "../review/independence.js";
import { identify } from "../routing/catalogue.js";
import { fingerprintOf } from "../routing/identity.js";
import type { Services } from "../services.js";
import type { TaskTransaction } from "../tasks/transaction.js";
import { claimsOf } from "./claims.js";

/** Signs the approval that the task has just gained, in the same transaction. */
export async function issueReceipt({ config, keyring }: Services, change: TaskTransaction): Promise<void> {
  const { tx, task } = change;
  const claims = claimsOf(task);
  if (!claims) {
    throw new Failure(
      "approval_stale",
      `The stored task ${task.id} lacks an approval that it needs, so no receipt was signed.\nNext: run the task again`,
    );
  }
  if (!claims.answer) await loadCurrentDelta(tx, task);
  const authors = isLed(task) ? servedIn(tx, { task: { above: { has: task.id } } }) : servedToWorkers(tx, task);
  const worker_models = (await authors).map((served): Predicate["worker_models"][number] => {
    const model = identify(served ?? "", config.models);
    return { served, observed_fingerprint: model ? fingerprintOf(model) : null };
  });
  const { microUsd = 0, estimated = false } = (await spendByTask(tx, [task.id])).get(task.id) ?? {};
  const cost = { micro_usd: microUsd, estimated };
  const key = await keyring.signer(tx);

  // Written ahead of the commit, so that the head which is signed covers the approval itself.
  await appendToLedger(tx, task.id, change.happenings.splice(0));
  const { revisers } = ownersOf(task);
  const predicate = {
    ...claims,
    risk: riskOf(task, pathsOf(task)),
    revised_by: revisers.length > 0 ? revisers : undefined,
    worker_models,
    cost,
    ledger: await readHead(tx),
    issued_at: new Date().toISOString(),
  };
  const { envelope, digest, keyId } = signReceipt(statementOf(predicate), key);
  const { binding } = claims;
  await tx.receipt.createMany({ data: [{ taskId: task.id, envelope: JSON.stringify(envelope) }] });
  change.record("receipt_issued", { binding, receipt: digest, key: keyId });
}
