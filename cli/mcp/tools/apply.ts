import * as z from "zod";
import { PushReply } from "../../../proto/remote.js";
import { Failure } from "../../../proto/status.js";
import { taskPath } from "../../../proto/task-path.js";
import { TaskView } from "../../../proto/task.js";
import { applyTo } from "../../commands/apply.js";
import { matchCheckout, pushRequestOf } from "../../commands/push.js";
import { newSnapshot } from "../../commands/refresh.js";
import { tell } from "../../output.js";
import { describeTask } from "../replies.js";
import { Id, tool } from "../tool.js";
import { describeSettled, getTask } from "../watch.js";
import { use } from "../wording.js";

export const apply = tool({
  description:
    "Write an approved change to the checkout, or push it to a registered repository. If any file of the checkout has changed since the snapshot, nothing is written: refresh it, then read, approve and apply again.",
  annotations: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
  input: {
    id: Id,
    to: z.enum(["checkout", "branch", "pull_request"]).optional().describe("Default: checkout"),
    refresh: z
      .boolean()
      .optional()
      .describe("Write nothing: replay the change on the current files, and rerun its gates"),
    ref: z.string().optional().describe("To refresh on this commit or branch instead"),
    repo: z.string().optional().describe("Where to push. Default: the task's own"),
    branch: z.string().optional().describe("The branch to create"),
    base: z.string().optional().describe("The branch that a pull request merges into"),
  },
  async run({ id, to = "checkout", refresh = false, ref, repo, branch, base }, call) {
    const pr = to === "pull_request";
    if (ref !== undefined && !refresh) throw misplaced("ref is only for a refresh");
    if (base !== undefined && !pr) throw misplaced("base is only for a pull request");
    if ((repo ?? branch) !== undefined && to === "checkout") throw misplaced("repo and branch are only for a push");

    const client = await call.connect({ current: refresh || to !== "checkout" });
    const task = await getTask(client, id);
    if (refresh) {
      const snapshot = await newSnapshot(client, [task], ref, () => call.checkout("delegate it again, with `repo`"));
      return describeSettled(call, await client.post(taskPath(task.id, "/refresh"), { snapshot }, TaskView));
    }
    if (to === "checkout") {
      const checkout = await call.checkout(`${use("apply", { id, to: "pull_request" })}, or to "branch"`);
      return describeTask(await applyTo(checkout, client, task.id));
    }
    const request = pushRequestOf({ pr, repo, branch, base });
    const checkout = await call.checkoutIfAny();
    request.repository ??= checkout && (await matchCheckout(client, task, checkout.root));
    const pushed = await client.post(taskPath(task.id, "/push"), request, PushReply);
    for (const note of pushed.notes) tell(note);
    return describeTask(pushed.task);
  },
});

function misplaced(why: string): Failure {
  return new Failure("needs_context", `Nothing was done: ${why}.`);
}
