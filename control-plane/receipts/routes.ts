import { Envelope } from "../../proto/receipt-envelope.js";
import { KeyList } from "../../proto/receipt.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { actorOf } from "../auth/principal.js";
import { READS_TASK } from "../auth/rules.js";
import type { Api, Services } from "../services.js";
import { findTask } from "../tasks/lookup.js";
import { TaskParams } from "../tasks/params.js";
import { loadReceipt } from "./check.js";

export function receiptRoutes(api: Api, services: Services): void {
  const { db, keyring } = services;

  api.get(
    "/v1/tasks/:id/receipt",
    {
      config: { access: READS_TASK },
      schema: {
        summary: "The receipt of the task's approval, as a DSSE envelope",
        params: TaskParams,
        response: { 200: Envelope },
      },
    },
    async ({ params: { id } }) => {
      const task = await findTask(db, id);
      const receipt = task.approval ? await loadReceipt(services, task) : undefined;
      if (!receipt) throw noReceipt(task);
      // Another replica may have made its key since this one last wrote them down.
      await keyring.publish(db);
      return receipt.envelope;
    },
  );

  api.get(
    "/v1/keys",
    {
      config: { access: "caller" },
      schema: { summary: "The public keys of this server's receipts, newest first", response: { 200: KeyList } },
    },
    async () => ({ keys: await keyring.publish(db) }),
  );

  api.post(
    "/v1/keys/rotate",
    {
      config: { access: "admin" },
      schema: { summary: "Retire the signing keys, and make a new one", response: { 200: KeyList } },
    },
    async ({ principal }) => {
      await keyring.rotate(db, actorOf(principal));
      return { keys: await keyring.publish(db) };
    },
  );
}

function noReceipt({ id, approval, waiting_for, fanout }: Task): Failure {
  const lacks = fanout?.council
    ? "a council's answer takes no approval"
    : "it does not have every approval that it needs";
  const why = approval ? "an earlier release approved it" : lacks;
  const next = approval && waiting_for ? `approve ${id} --binding ${approval.binding}` : `show ${id}`;
  return new Failure("needs_context", `Task ${id} has no receipt: ${why}.\nNext: countersign ${next}`, { id });
}
