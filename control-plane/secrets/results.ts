import type { RequestHandler } from "../../proto/bus/bus.js";
import { RequestEnvelope } from "../../proto/bus/messages.js";
import { sha256 } from "../../proto/hash.js";
import type { InvocationResult } from "../../proto/invocation.js";
import type { Services } from "../services.js";
import { mask, maskAll } from "./known.js";
import { learnSecrets } from "./sources.js";
import { endLogs, type Tail } from "./tails.js";

/** Before `answer` sees a result, masks it and completes its log. */
export function maskingResults(services: Services, answer: RequestHandler): RequestHandler {
  return async (message) => {
    const envelope = RequestEnvelope.safeParse(message).data;
    if (envelope?.request.type !== "result") return answer(message);
    const { token, request } = envelope;
    try {
      await learnSecrets(services);
      const tails = await services.db.$queryRaw<Tail[]>`
        SELECT id, task_id AS "taskId" FROM log_tail JOIN invocation ON id = invocation_id
        WHERE lease = ${request.lease} AND runner_id = (SELECT principal_id FROM token WHERE sha256 = ${sha256(token)})`;
      await endLogs(services, tails);
    } catch (error) {
      if (!services.stopping.aborted) services.log.error({ err: error }, "a runner's result could not be masked");
      return { version: 1, type: "retry" };
    }
    return answer({ ...envelope, request: { ...request, result: maskResult(request.result) } });
  };
}

/** A gate's command stays, since it must be the one that was asked for. */
function maskResult(result: InvocationResult): InvocationResult {
  return {
    ...result,
    message: mask(result.message),
    gates: result.gates.map((gate) => ({
      ...gate,
      output: mask(gate.output),
      detail: gate.detail && mask(gate.detail),
    })),
    lost_tests: result.lost_tests && maskAll(result.lost_tests),
  };
}
