import { once, setMaxListeners } from "node:events";
import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import * as z from "zod";
import type { TaskAction } from "../../proto/access.js";
import {
  BindingRequest,
  BudgetRequest,
  RefreshRequest,
  ReviseRequest,
  SubmitRequest,
  TaskDetail,
} from "../../proto/api.js";
import { IDEMPOTENCY_HEADER, IdempotencyKey } from "../../proto/scheduling.js";
import { TaskView } from "../../proto/task.js";
import { isStillAllowed } from "../auth/access.js";
import { actorOf } from "../auth/principal.js";
import { NEEDS } from "../auth/roles.js";
import { READS_TASK, type Access } from "../auth/rules.js";
import { loadCurrentDelta } from "../evidence/deltas.js";
import { capsFor } from "../budgets/caps.js";
import { inVain } from "../review/explain.js";
import { memberOf } from "../review/members.js";
import { unfitness } from "../routing/fitness.js";
import { identified } from "../routing/identity.js";
import type { Api, Services } from "../services.js";
import { refuseIfBeyondCaller } from "../tree/guard.js";
import { fillRoles } from "../tree/roles.js";
import { stopTree } from "../tree/stop.js";
import { liveEvents } from "./events.js";
import type { Event } from "./lifecycle.js";
import { findTask } from "./lookup.js";
import { TaskParams } from "./params.js";
import { detailTask, viewTask } from "./queries.js";
import { refresh } from "./refresh.js";
import { submit } from "./submit.js";
import { changeTask, type TaskTransaction } from "./transaction.js";

const FAREWELL_MS = 3000;

const SubmitHeaders = z.looseObject({ [IDEMPOTENCY_HEADER]: IdempotencyKey.optional() });

export function taskRoutes(api: Api, services: Services): void {
  const { db } = services;
  const reads = { access: READS_TASK };
  const to = (action: TaskAction): { access: Access } => ({ access: { ...NEEDS[action], of: "task" } });
  const params = TaskParams;
  const response = { 200: TaskView };

  // Each stream says that the server is stopping, so that a command which follows a task does not start it again.
  const streams = new Set<ServerResponse>();
  api.addHook("preClose", async () => {
    const signal = AbortSignal.timeout(FAREWELL_MS);
    setMaxListeners(0, signal);
    await Promise.allSettled([...streams].map((stream) => once(stream, "close", { signal })));
  });

  async function decide(id: string, event: Event, check?: (change: TaskTransaction) => unknown): Promise<TaskView> {
    await changeTask(services, id, async (change) => {
      await change.dispatch(event);
      await check?.(change);
    });
    return viewTask(db, id);
  }

  api.post(
    "/v1/tasks",
    {
      config: { access: { role: "member", of: "some" } },
      schema: { summary: "Submit a task", headers: SubmitHeaders, body: SubmitRequest, response },
    },
    async ({ principal, body, headers }) =>
      viewTask(db, await submit(services, principal, fillRoles(services.config, body), headers[IDEMPOTENCY_HEADER])),
  );

  api.get(
    "/v1/tasks/:id",
    {
      config: reads,
      schema: { summary: "A task, with its invocations and model calls", params, response: { 200: TaskDetail } },
    },
    ({ params: { id }, principal }) => detailTask(db, id, principal),
  );

  api.get(
    "/v1/tasks/:id/events",
    {
      config: reads,
      schema: {
        summary: "Server-sent events: the task as it changes, and its logs, until it ends or waits for its caller",
        produces: ["text/event-stream"],
        params,
        querystring: z.object({
          follow: z.stringbool().default(true),
          logs_after: z.coerce.number().int().min(0).optional(),
        }),
      },
    },
    (request, reply) => {
      streams.add(reply.raw.once("close", () => streams.delete(reply.raw)));
      const subscription = { ...request.query, isAllowed: () => isStillAllowed(services, request) };
      const events = Readable.from(liveEvents(services, request.params.id, subscription), { highWaterMark: 1 });
      return reply
        .type("text/event-stream")
        .header("cache-control", "no-store")
        .header("x-accel-buffering", "no")
        .send(events);
    },
  );

  api.post(
    "/v1/tasks/:id/approve",
    { config: to("approve"), schema: { summary: "Approve one binding", params, body: BindingRequest, response } },
    async ({ params: { id }, body, principal }) => {
      const by = identified(principal);
      const remark = await changeTask(services, id, async (change) => {
        const before = change.task;
        const approver = { by, member: memberOf(principal, before) && (true as const) };
        await change.dispatch({ type: "approved", ...body, ...approver });
        if (!change.task.answer) await loadCurrentDelta(change.tx, change.task);
        return inVain(before, approver);
      });
      const view = await viewTask(db, id);
      return remark ? { ...view, message: `${remark}\n${view.message}` } : view;
    },
  );

  api.post(
    "/v1/tasks/:id/revise",
    {
      config: to("revise"),
      schema: {
        summary: "Send the last delta back to the worker, or follow up an answer",
        params,
        body: ReviseRequest,
        response,
      },
    },
    async ({ params: { id }, body, principal }) => {
      const by = identified(principal);
      const stored = await findTask(db, id);
      await refuseIfBeyondCaller(db, stored, by);
      return decide(id, { type: "revised", ...body, by, member_of: memberOf(principal, stored) }, ({ task }) => {
        const { route = {}, routing } = task;
        const needs = { class: routing?.class ?? "bulk_code", budgeted: capsFor(services.config, task).length > 0 };
        const failure = unfitness(services, route, needs);
        if (failure) throw failure;
      });
    },
  );

  api.post(
    "/v1/tasks/:id/budget",
    { config: to("revise"), schema: { summary: "Change a task's own budget", params, body: BudgetRequest, response } },
    ({ params: { id }, body, principal }) =>
      decide(id, { type: "budgeted", budget_micro_usd: Math.round(body.budget_usd * 1e6), by: actorOf(principal) }),
  );

  api.post(
    "/v1/tasks/:id/refresh",
    {
      config: to("revise"),
      schema: {
        summary: "Replay the last delta on a new snapshot, with no worker",
        params,
        body: RefreshRequest,
        response,
      },
    },
    async ({ params: { id }, body, principal }) => viewTask(db, await refresh(services, principal, id, body)),
  );

  api.post(
    "/v1/tasks/:id/applied",
    {
      config: { access: { role: "member", of: "task" } },
      schema: { summary: "Record that the approved change is in a checkout", params, body: BindingRequest, response },
    },
    ({ params: { id }, body, principal }) => decide(id, { type: "applied", ...body, by: actorOf(principal) }),
  );

  api.post(
    "/v1/tasks/:id/cancel",
    { config: to("cancel"), schema: { summary: "Stop a task for good", params, response } },
    async ({ params, principal }) => {
      const task = await decide(params.id, { type: "cancelled", by: actorOf(principal) });
      if (task.strategy === null) return task;
      // The desk would see to it, but the caller should find the tree stopped.
      await stopTree(services, task.id);
      return viewTask(db, task.id);
    },
  );
}
