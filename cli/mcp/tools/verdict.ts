import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { Prose } from "../../../proto/fields.js";
import { Failure } from "../../../proto/status.js";
import { parseFlag } from "../../flags.js";
import { approve, revise } from "../../review.js";
import { Id, tool, WaitSeconds } from "../tool.js";
import { describeSettled, getTask } from "../watch.js";
import { use } from "../wording.js";

export const verdict = tool({
  description:
    "Approve the exact change or answer that you read, or revise: send it back, answer the worker's question, or ask a follow-up. Your approval never counts as a person's.",
  annotations: { readOnlyHint: false, destructiveHint: false, openWorldHint: true },
  needsModel: true,
  input: {
    id: Id,
    decision: z.enum(["approve", "revise"]),
    binding: z.string().optional().describe("To approve: from the last page of read"),
    message: z.string().optional().describe("To revise: what should change"),
    wait_seconds: WaitSeconds,
  },
  async run({ id, decision, binding, message, wait_seconds }, call) {
    if (decision === "revise") {
      const text = parseFlag("message", Prose, message ?? "");
      return describeSettled(call, await revise(await call.connect({ current: true }), id, text), wait_seconds);
    }
    if (message?.trim()) {
      throw new Failure("needs_context", "Nothing was approved: a message is only for revise, and would reach nobody.");
    }
    if (!binding) {
      const next = `${use("read", { id })}, whose last page has it`;
      throw new Failure("needs_context", `An approval must name the binding of what you read.\nNext: ${next}`);
    }
    // After a review that failed, the server must take up whatever was changed to put that right.
    const { status, approvals } = await getTask(await call.connect(), id);
    const client = await call.connect({ current: status !== "ok" });
    const task = await approve(client, id, binding.trim());
    const inVain = status === "ok" && isDeepStrictEqual(task.approvals, approvals);
    return (inVain ? "This approval added nothing.\n" : "") + (await describeSettled(call, task, wait_seconds));
  },
});
