import { MAX_ANSWER_BYTES, type Answer } from "../../proto/answer.js";
import { wantsAnswer } from "../../proto/kind.js";
import type { Task } from "../../proto/task.js";
import { HttpFailure } from "../errors.js";
import { readLeased, withLease, type Lease } from "../fleet/leases.js";
import { conceal, storedView } from "../repos/views.js";
import { maskAll } from "../secrets/known.js";
import { learnSecrets } from "../secrets/sources.js";
import type { Services } from "../services.js";
import { checkAnswer } from "./check.js";
import { CitedFiles } from "./citations.js";

/** Checks and stores a worker's last message. The first one of an invocation stands; a repeat changes nothing. */
export async function receiveAnswer(services: Services, lease: Lease, message: string): Promise<void> {
  const { task } = await readLeased(services.db, lease);
  const answer = await answerOf(services, task, message);
  await withLease(services, lease, async (change, invocation) => {
    if (change.task.answer?.invocation !== invocation) await change.dispatch({ type: "answered", invocation, answer });
  });
}

/** Against the view that the worker had, so that a citation cannot probe for a file that it was not shown. */
export async function answerOf(services: Services, task: Task, message: string): Promise<Answer> {
  const { kind, snapshot, against } = task;
  if (!kind || !wantsAnswer(task)) throw new HttpFailure(403, "A change has no answer.");
  if (Buffer.byteLength(message) > MAX_ANSWER_BYTES) {
    return { version: 1, summary: "", claims: [], incomplete: [], problems: ["the reply is over 1 MiB"] };
  }
  const now = await storedView(services, snapshot, snapshot.tree, task);
  const before = against === undefined ? undefined : (await conceal(services, snapshot, against, task)).tree;
  using objects = (await services.repositories.open(snapshot.repository, [now, before ?? now])).objects();
  await learnSecrets(services);
  // Masked last, since a quotation is checked against its file.
  return maskAll(await checkAnswer(kind, message, new CitedFiles(objects, { now, before })));
}
