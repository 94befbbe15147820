import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type * as z from "zod";
import { ServerInfo, type SubmitRequest } from "./api.js";
import { isPassing, type Client } from "./client.js";
import { IDEMPOTENCY_HEADER } from "./scheduling.js";
import { Failure, refusal } from "./status.js";
import { TaskView } from "./task.js";

const PAUSES_MS = [0, 250, 500, 1000, 2000, 4000];

/** Starts a task once, though a reply is lost or the server restarts. */
export async function submitTask(
  client: Client,
  request: z.input<typeof SubmitRequest>,
  given?: string,
): Promise<TaskView> {
  const key = given ?? randomUUID();
  let takesKeys: boolean | undefined;
  let sent = false;
  let lost: Failure | undefined;
  for (const pause of PAUSES_MS) {
    if (pause > 0) await sleep(pause);
    try {
      // A server of an earlier release would start the task again.
      if (sent || given !== undefined) {
        takesKeys ??= (await client.get("/server", ServerInfo)).idempotency_keys === true;
      }
      if (takesKeys === false) break;
      sent = true;
      return await client.with({ [IDEMPOTENCY_HEADER]: key }).post("/tasks", request, TaskView);
    } catch (error) {
      if (!isPassing(error)) throw error;
      lost = error;
    }
  }
  if (!lost || (!sent && takesKeys === false)) {
    throw refusal("This server takes no idempotency key.", "upgrade the server to this release");
  }
  if (!sent) throw lost;
  const doubt = `${lost.message}\nThe task may have started. To find it: countersign list`;
  throw new Failure(lost.status, doubt, { ...lost.details, idempotency_key: key });
}
