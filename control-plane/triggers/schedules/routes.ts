import * as z from "zod";
import { EVERY } from "../../../proto/access.js";
import { samePrincipal } from "../../../proto/actor.js";
import { TaskView } from "../../../proto/task.js";
import { clip } from "../../../proto/text.js";
import { Limit, ScheduleDetail, ScheduleList } from "../../../proto/trigger.js";
import { holds, requireRole } from "../../auth/roles.js";
import { HttpFailure } from "../../errors.js";
import type { Api, Services } from "../../services.js";
import { viewTask } from "../../tasks/queries.js";
import { requireEntry } from "../settings.js";
import { runNow } from "./runs.js";
import { listRuns, listSchedules, viewSchedule } from "./views.js";

export function scheduleRoutes(api: Api, services: Services): void {
  const config = { access: { role: "viewer", of: "every" } } as const;
  const params = z.object({ name: z.string() });

  api.get(
    "/v1/schedules",
    {
      config,
      schema: { summary: "Each schedule, with its next, last and missed runs", response: { 200: ScheduleList } },
    },
    async () => ({ schedules: await listSchedules(services) }),
  );

  api.get(
    "/v1/schedules/:name",
    {
      config,
      schema: {
        summary: "A schedule and its newest runs",
        params,
        querystring: z.object({ limit: Limit }),
        response: { 200: ScheduleDetail },
      },
    },
    async ({ params: { name }, query }) => ({
      schedule: await viewSchedule(services, name, requireEntry(services, "schedules", name)),
      runs: await listRuns(services, name, query.limit),
    }),
  );

  api.post(
    "/v1/schedules/:name/run",
    {
      config: { access: { role: "member", of: "some" } },
      schema: { summary: "Run a schedule now", params, response: { 200: TaskView } },
    },
    async ({ params: { name }, principal }) => {
      if (!holds(principal, "viewer", EVERY) && services.config.schedules[name]?.user !== principal.name) {
        throw new HttpFailure(404, `You have no schedule "${clip(name, 64)}".`);
      }
      const { user, repo } = requireEntry(services, "schedules", name);
      if (!principal.admin && !samePrincipal(principal, { kind: "user", name: user })) {
        throw new HttpFailure(403, `The tasks of ${name} are ${user}'s, so only ${user} or an admin may run it.`);
      }
      requireRole(principal, "member", repo);
      return viewTask(services.db, await runNow(services, name, principal));
    },
  );
}
