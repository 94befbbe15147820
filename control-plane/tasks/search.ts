import { samePrincipal } from "../../proto/actor.js";
import { TaskPage, TaskQuery } from "../../proto/search.js";
import { tasksOf } from "../auth/roles.js";
import type { Api, Services } from "../services.js";
import type { Row } from "./lookup.js";
import { toViews } from "./queries.js";

export function searchRoutes(api: Api, { db }: Services): void {
  api.get(
    "/v1/tasks",
    {
      config: { access: "caller" },
      schema: { summary: "The newest tasks", querystring: TaskQuery, response: { 200: TaskPage } },
    },
    async ({ query: { limit, mine, open }, principal }) => {
      // The lead has no column. Its name in the document narrows the search, and the parsed task decides.
      const rows = await db.$queryRaw<Row[]>`
        SELECT id, document, updated_at AS "updatedAt" FROM task
        -- A part is listed by its whole.
        WHERE (standing IS NULL OR strpos(standing, '"part":false') > 0) AND ${tasksOf(principal)}
          AND (NOT ${mine} OR strpos(document, ${`"name":${JSON.stringify(principal.name)}`}) > 0)
          AND (NOT ${open} OR state <> 'ended')
        ORDER BY created_at DESC LIMIT ${limit}`;
      const tasks = await toViews(db, rows);
      return { tasks: tasks.filter(({ created_by }) => !mine || samePrincipal(created_by, principal)), next: null };
    },
  );
}
