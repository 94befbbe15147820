import type { Task } from "../../proto/task.js";
import { CallOutcome } from "../../proto/usage.js";
import type { Tx } from "../prisma/database.js";
import type { Services } from "../services.js";
import type { Ending } from "../tasks/explain.js";
import { keySource } from "./providers.js";

/** Why an invocation's last model call failed, if it did. */
export async function explainLastCall(
  { config }: Services,
  tx: Tx,
  task: Task,
  invocationId: string,
): Promise<Ending | null> {
  const call = await tx.modelCall.findFirst({ where: { taskId: task.id, invocationId }, orderBy: { id: "desc" } });
  if (!call) return null;
  const provider = `The provider "${call.provider}"`;
  const cause = call.error?.replace(/\.$/, "") ?? "no reason was given";
  switch (CallOutcome.parse(call.outcome)) {
    case "ok":
    case "open":
      return null;
    case "over_budget":
      return { status: "budget_exceeded", message: `The worker was stopped: ${cause}.` };
    case "refused":
      return { status: "provider_unavailable", message: `The gateway refused the worker's call: ${cause}.` };
    case "cut":
      return { status: "transport_error", message: `${provider} cut its stream short: ${cause}.` };
    case "unreachable":
      return {
        status: "provider_unavailable",
        message: `${provider} cannot be reached (providers.${call.provider}.base_url): ${cause}.`,
      };
    case "provider_error": {
      const what =
        call.httpStatus === 401
          ? `rejected the key in ${keySource(config.providers[call.provider] ?? {})}`
          : call.httpStatus === 429
            ? "is limiting the rate of calls"
            : "failed";
      return {
        status: "provider_unavailable",
        message: `${provider} ${what} (HTTP ${String(call.httpStatus)}): ${cause}.`,
      };
    }
  }
}
