import { taskPath } from "../../../proto/task-path.js";
import { TaskView } from "../../../proto/task.js";
import { headline } from "../replies.js";
import { Id, tool } from "../tool.js";

export const cancel = tool({
  description: "Stop a task for good. Its work so far can still be read.",
  annotations: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
  input: { id: Id },
  async run({ id }, call) {
    return headline(await (await call.connect()).post(taskPath(id, "/cancel"), {}, TaskView));
  },
});
