import { RerunRequest } from "../../proto/api.js";
import { Failure } from "../../proto/status.js";
import { TaskView, type Task } from "../../proto/task.js";
import { LeadCall, LeadReply, MAX_LEAD_CALL_BYTES } from "../../proto/tree.js";
import { NEEDS } from "../auth/roles.js";
import { LeaseHeaders, leaseOf } from "../fleet/leases.js";
import { memberOf } from "../review/members.js";
import { identified } from "../routing/identity.js";
import type { Api, Services } from "../services.js";
import { openSnapshot } from "../tasks/intake/basis.js";
import { isStalled, type Replanned } from "../tasks/lifecycle/fanning.js";
import { findTask } from "../tasks/lookup.js";
import { TaskParams } from "../tasks/params.js";
import { viewTask } from "../tasks/queries.js";
import { changeTask } from "../tasks/transaction.js";
import { refuseIfBeyondCaller } from "./guard.js";
import { answerLeadCall } from "./lead/call.js";
import { dropping, withDependants } from "./schedule.js";
import { respec } from "./whole.js";

export function treeRoutes(api: Api, services: Services): void {
  api.post(
    "/v1/lease/lead",
    {
      config: { access: "runner" },
      bodyLimit: 2 * MAX_LEAD_CALL_BYTES,
      schema: {
        summary: "One tool call of a lead on the fleet",
        headers: LeaseHeaders,
        body: LeadCall,
        response: { 200: LeadReply },
      },
    },
    (request) => answerLeadCall(services, leaseOf(request), request.body),
  );

  api.post(
    "/v1/tasks/:id/rerun",
    {
      config: { access: { ...NEEDS.revise, of: "task" } },
      schema: {
        summary: "Run the subtasks that failed again, or go on without them",
        params: TaskParams,
        body: RerunRequest,
        response: { 200: TaskView },
      },
    },
    async ({ params, body, principal }) => {
      const by = identified(principal);
      const task = await findTask(services.db, params.id);
      await refuseIfBeyondCaller(services.db, task, by);
      const skipping = body.skip_failed && isStalled(task) && (await withoutFailed(services, task));
      await changeTask(services, task.id, async (change) => {
        if (skipping) await change.dispatch(skipping);
        await change.dispatch({ type: "rerun", by, member_of: memberOf(principal, task) });
      });
      return viewTask(services.db, task.id);
    },
  );
}

async function withoutFailed(services: Services, task: Task): Promise<Replanned | undefined> {
  const { fanout } = task;
  if (!fanout) return undefined;
  const names = withDependants(fanout.subtasks, [...(fanout.failed ?? []), ...(fanout.asking ?? [])]);
  const subtasks = dropping(fanout.subtasks, names);
  if (subtasks.every(({ dropped }) => dropped)) {
    throw new Failure("needs_context", `No subtask of task ${task.id} passed.\nNext: countersign rerun ${task.id}`);
  }
  const event = { type: "replanned", epoch: fanout.epoch, subtasks } as const;
  if (fanout.strategy !== "batch") return event;
  using opened = await openSnapshot(services, task.snapshot, task.repository_name);
  return { ...event, ...(await respec(services, opened, task, { ...fanout, subtasks })) };
}
