import type { Task } from "../../proto/task.js";
import { CallOutcome } from "../../proto/usage.js";
import type { Ending } from "../endings.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import { findTask } from "../tasks/lookup.js";
import type { Call, Settlement } from "./calls.js";
import { keySource } from "./providers.js";

// What a worker's failed calls mean for its agent, and for its task.

/** A task waits for a longer one in the queue, which costs nothing, so however often. */
const LONG_LIMIT_SECONDS = 60;

export interface FailedCall extends Ending {
  /** What cannot serve: the `provider`, only this `model` of it, or the provider while it is `paused`. */
  blames?: "provider" | "model" | "paused";
}

/**
 * Agents retry for anything from no time to minutes, so the gateway decides: it asks `again` after a rate limit, and
 * has the agent `stop` once the route's retries are used up. Otherwise the reply is the agent's to deal with.
 */
export async function afterCall(
  { db }: Services,
  call: Call,
  settlement: Settlement,
): Promise<"again" | "stop" | "pass"> {
  const { outcome, httpStatus = 0, limit } = settlement;
  if (outcome === "ok") return "pass";
  if (limit?.spent || httpStatus === 401 || httpStatus === 402) return "stop";
  if ((limit?.seconds ?? 0) > LONG_LIMIT_SECONDS) return "again";
  const { route, phase_started_at } = await findTask(db, call.taskId);
  const retries = retriesFor(route?.provider_retries ?? 0, limit);
  const latest = await db.modelCall.findMany({
    where: {
      taskId: call.taskId,
      provider: call.provider.name,
      requestedModel: call.model,
      startedAt: { gte: phase_started_at },
      outcome: { in: ["ok", "provider_error", "unreachable", "cut"] },
      // Claude Code answers a 400 by turning features off, a few at a time.
      OR: [{ httpStatus: null }, { httpStatus: { not: 400 } }],
    },
    select: { outcome: true },
    orderBy: { id: "desc" },
    take: retries + 1,
  });
  if (latest.length > retries && latest.every((each) => each.outcome !== "ok")) return "stop";
  return limit ? "again" : "pass";
}

/** A rate limit passes by itself. With the default retries, one that names no end gets just over a minute to. */
function retriesFor(retries: number, limit: Settlement["limit"]): number {
  if (!limit) return retries;
  return limit.seconds === undefined ? retries + 1 : 3 * retries + 1;
}

/** Why an invocation's last model call failed, if it did. A spent budget outranks whatever was in flight beside it. */
export async function explainLastCall(
  { config }: Services,
  tx: Tx,
  task: Task,
  invocationId: string,
): Promise<FailedCall | null> {
  const where = { taskId: task.id, invocationId };
  const call =
    (await tx.modelCall.findFirst({ where: { ...where, outcome: "over_budget" } })) ??
    (await tx.modelCall.findFirst({ where, orderBy: { id: "desc" } }));
  if (!call) return null;
  const provider = `The provider "${call.provider}"`;
  const cause = call.error?.replace(/\.$/, "") ?? "no reason was given";
  const status = "provider_unavailable";
  switch (CallOutcome.parse(call.outcome)) {
    case "ok":
    case "open":
      return null;
    case "over_budget":
      return { status: "budget_exceeded", message: `The worker was stopped: its next call ${cause}` };
    case "refused":
      return {
        status,
        message: `The gateway refused the worker's call: ${cause}.`,
        blames: call.httpStatus === 429 ? "paused" : undefined,
      };
    case "cut":
      return { status: "transport_error", message: `${provider} cut its stream short: ${cause}.`, blames: "model" };
    case "unreachable":
      return {
        status,
        message: `${provider} cannot be reached (providers.${call.provider}.base_url): ${cause}.`,
        blames: "provider",
      };
    case "provider_error": {
      const key = keySource(config.providers[call.provider] ?? {});
      const known: Partial<Record<number, [string, FailedCall["blames"]]>> = {
        401: [`rejected the key in ${key}`, "provider"],
        402: [`has no credit left for the key in ${key}`, "provider"],
        404: [`has no model ${call.requestedModel}, which may be retired; see countersign models`, "model"],
        429: ["is limiting the rate of calls", "provider"],
      };
      const [what, blames] = known[call.httpStatus ?? 0] ?? ["failed", "model"];
      // On one line, so that a provider's words cannot pass for the "Next:" line.
      return {
        status,
        blames,
        message: `${provider} ${what} (HTTP ${String(call.httpStatus)}): ${cause.replace(/\s+/g, " ")}.`,
      };
    }
  }
}
