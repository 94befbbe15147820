import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type * as z from "zod";
import { ServerInfo, type SubmitRequest } from "../proto/api.js";
import { isPassing, type Client } from "../proto/client.js";
import { IDEMPOTENCY_HEADER } from "../proto/scheduling.js";
import { Failure } from "../proto/status.js";
import { TaskView } from "../proto/task.js";

const PAUSES_MS = [0, 250, 500, 1000, 2000, 4000];

/** Starts a task once, though a reply is lost or the server restarts. */
export async function submitTask(
  client: Client,
  request: z.input<typeof SubmitRequest>,
  given?: string,
): Promise<TaskView> {
  const key = given ?? randomUUID();
  const takesKeys = async (): Promise<boolean> => (await client.get("/server", ServerInfo)).idempotency_keys === true;
  if (given !== undefined && !(await takesKeys())) {
    throw new Failure(
      "needs_context",
      "This server takes no idempotency key.\nNext: upgrade the server to this release",
    );
  }
  let lost: Failure | undefined;
  for (const pause of PAUSES_MS) {
    if (pause > 0) await sleep(pause);
    try {
      if (lost && !(await takesKeys())) break;
      return await client.with({ [IDEMPOTENCY_HEADER]: key }).post("/tasks", request, TaskView);
    } catch (error) {
      if (!isPassing(error)) throw error;
      lost = error;
    }
  }
  const doubt = `${String(lost?.message)}\nThe task may have started. To find it: countersign list`;
  throw new Failure(lost?.status ?? "transport_error", doubt, { ...lost?.details, idempotency_key: key });
}
