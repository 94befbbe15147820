import type { InvocationResult } from "../../proto/invocation.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { ask } from "../gateway/ask.js";
import type { FailedCall } from "../gateway/failures.js";
import { findDependence } from "../review/independence.js";
import { outageBehind } from "../outage.js";
import type { Services } from "../services.js";
import { closeInvocation, type TaskTransaction } from "../tasks/transaction.js";
import { readAttachments } from "./attachments.js";
import { writeInquiry } from "./packet.js";
import { answerOf } from "./receive.js";

/** Does the work of a kind with no tools: one call from the server. Returns what to record of it. */
export async function callDirectly(
  services: Services,
  task: Task,
  invocation: string,
  signal: AbortSignal,
): Promise<(change: TaskTransaction) => Promise<void>> {
  const finish = async (change: TaskTransaction, failedCall: FailedCall | null): Promise<void> => {
    const result: InvocationResult = {
      version: 1,
      outcome: failedCall ? "agent_failed" : "completed",
      message: clip(failedCall?.message ?? "", 4000),
      image: null,
      agent_version: null,
      gates: [],
    };
    await closeInvocation(change.tx, invocation, result);
    const dependence = await findDependence(services, change.tx, change.task);
    await change.dispatch({ type: "finished", invocation, result, failedCall, dependence });
  };
  try {
    const { kind, route } = task;
    if (!kind || !route?.provider || !route.model) throw new Error(`task ${task.id} has no model to call`);
    const { texts, media } = await readAttachments(services, task);
    const asker = { ...route, route: route.name, provider: route.provider, model: route.model };
    const question = { system: kind.prompt, text: writeInquiry(task, kind, "", texts), media };
    const { text } = await ask(services, { taskId: task.id, invocation, route: asker, signal }, question);
    const answer = await answerOf(services, task, text);
    return async (change) => {
      await change.dispatch({ type: "answered", invocation, answer });
      await finish(change, null);
    };
  } catch (error) {
    signal.throwIfAborted();
    const { status, message } = await failureOf(services, error);
    return (change) =>
      finish(change, { status, message, blames: status === "provider_unavailable" ? "model" : undefined });
  }
}

/**
 * Even a fault of our own ends the call, which would otherwise be made, and paid for, again and again. An outage is
 * thrown, so that the desk tries again once the lease has run out.
 */
export async function failureOf({ db, log }: Services, error: unknown): Promise<Failure> {
  if (error instanceof Failure) return error;
  if (await outageBehind(db, error)) throw error;
  log.error({ err: error }, "a call from the server failed");
  return new Failure("transport_error", "The server failed during the call; its log has the cause.");
}
