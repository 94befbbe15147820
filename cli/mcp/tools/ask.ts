import * as z from "zod";
import { TaskBudget } from "../../../proto/budget.js";
import { Prose } from "../../../proto/fields.js";
import { submitTask } from "../../../proto/submit-task.js";
import { parseFlag } from "../../flags.js";
import { readAttachments, sendAttachments } from "../../snapshot/attachments.js";
import { attachable } from "../attachable.js";
import { Budget, Schema, tool } from "../tool.js";
import { describeSettled } from "../watch.js";

export const ask = tool({
  description:
    "Put one question to another model, with no sandbox and no tools. It sees only the question and attachments.",
  annotations: { readOnlyHint: false, destructiveHint: false, openWorldHint: true },
  needsModel: true,
  input: {
    question: z.string(),
    worker: z.string().optional().describe("The route that answers. Default: chosen by rule"),
    attach: z
      .array(z.string())
      .max(100)
      .optional()
      .describe("Files of the checkout: text, images, PDFs, audio or video"),
    schema: Schema,
    budget_usd: Budget,
  },
  async run({ question, worker, attach = [], schema, budget_usd }, call) {
    const task = { kind: "ask", goal: parseFlag("question", Prose, question), schema };
    parseFlag("budget_usd", TaskBudget.optional(), budget_usd);
    const checkout = await (attach.length > 0
      ? call.checkout("put the text in the question, or delegate with `repo`")
      : call.checkoutIfAny());
    const paths = checkout ? await Promise.all(attach.map((path) => attachable(checkout, path))) : [];
    const attachments = await readAttachments(paths, checkout);
    const client = await call.connect({ current: true });
    const snapshot = await sendAttachments(client, attachments, checkout);
    const request = { task, snapshot, attached: attachments.map(({ name }) => name), worker, budget_usd };
    call.signal.throwIfAborted();
    return describeSettled(call, await submitTask(client, request));
  },
});
