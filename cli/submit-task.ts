import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type * as z from "zod";
import type { SubmitRequest } from "../proto/api.js";
import { isPassing, type Client } from "../proto/client.js";
import { IDEMPOTENCY_HEADER } from "../proto/scheduling.js";
import { Failure } from "../proto/status.js";
import { TaskView } from "../proto/task.js";

const PAUSES_MS = [250, 500, 1000, 2000, 4000];

/** Starts a task once, though a reply is lost or the server restarts. */
export async function submitTask(
  client: Client,
  request: z.input<typeof SubmitRequest>,
  key: string = randomUUID(),
): Promise<TaskView> {
  for (let tries = 0; ; tries++) {
    try {
      return await client.with({ [IDEMPOTENCY_HEADER]: key }).post("/tasks", request, TaskView);
    } catch (error) {
      if (!isPassing(error)) throw error;
      const pause = PAUSES_MS[tries];
      const doubt = `${error.message}\nThe task may have started. To find it: countersign list`;
      if (pause === undefined) throw new Failure(error.status, doubt, { ...error.details, idempotency_key: key });
      await sleep(pause);
    }
  }
}
