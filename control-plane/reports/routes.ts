import * as z from "zod";
import { DryRun } from "../../proto/api.js";
import { CostReport, MAX_REPLAYS, ReplayList, ReportQuery, Trial } from "../../proto/report.js";
import { TaskView } from "../../proto/task.js";
import { repositoriesOf } from "../auth/roles.js";
import { dryRun } from "../routing/routes.js";
import type { Api, Services } from "../services.js";
import { TaskParams } from "../tasks/params.js";
import { viewTask } from "../tasks/queries.js";
import { submit } from "../tasks/submit.js";
import { listReplayable, replayOf } from "./replay.js";
import { writeReport } from "./report.js";

export function reportRoutes(api: Api, services: Services): void {
  const config = { access: { role: "member", of: "task" } } as const;
  api.get(
    "/v1/report",
    {
      config: { access: "caller" },
      schema: {
        summary: "Spend, rates and cost per accepted patch over a period",
        querystring: ReportQuery,
        response: { 200: CostReport },
      },
    },
    ({ query, principal }) => writeReport(services, query, repositoriesOf(principal)),
  );
  api.get(
    "/v1/replays",
    {
      config: { access: "caller" },
      schema: {
        summary: "The newest accepted tasks that the caller may replay for a benchmark",
        querystring: z.object({ limit: z.coerce.number().int().min(1).max(MAX_REPLAYS).default(10) }),
        response: { 200: ReplayList },
      },
    },
    async ({ principal, query }) => ({ tasks: await listReplayable(services.db, principal, query.limit) }),
  );
  const replay = { params: TaskParams, body: Trial };
  api.post(
    "/v1/replays/:id/dry-run",
    { config, schema: { summary: "How a replay would be routed", ...replay, response: { 200: DryRun } } },
    async ({ principal, params, body }) => dryRun(services, ...(await replayOf(services, principal, params.id, body))),
  );
  api.post(
    "/v1/replays/:id/tasks",
    {
      config,
      schema: { summary: "Run an accepted task again, for a benchmark", ...replay, response: { 200: TaskView } },
    },
    async ({ principal, params, body }) =>
      viewTask(services.db, await submit(services, ...(await replayOf(services, principal, params.id, body)))),
  );
}
