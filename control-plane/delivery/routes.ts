import { PushReply, PushRequest } from "../../proto/remote.js";
import type { Principal } from "../auth/principal.js";
import { actorOf } from "../auth/principal.js";
import { NEEDS, requireRole, touchedBy } from "../auth/roles.js";
import { findSeenRemote } from "../remotes/registry.js";
import type { Api, Services } from "../services.js";
import { findTask } from "../tasks/lookup.js";
import { viewTask } from "../tasks/queries.js";
import { TaskParams } from "../tasks/params.js";
import { push } from "./push.js";

export function deliveryRoutes(api: Api, services: Services): void {
  api.post(
    "/v1/tasks/:id/push",
    {
      config: { access: { ...NEEDS.push, of: "task" } },
      schema: {
        summary: "Push the approved change as a branch, and open or update its pull request; safe to repeat",
        params: TaskParams,
        body: PushRequest,
        response: { 200: PushReply },
      },
    },
    async ({ params: { id }, body, principal }) => {
      await requirePush(services, principal, id, body.repository);
      const notes = await push(services, id, body, actorOf(principal));
      return { task: await viewTask(services.db, id), notes };
    },
  );
}

/** Only those who approve for a repository may bring it a change that was approved under another name. */
async function requirePush({ db }: Services, principal: Principal, id: string, named?: string): Promise<void> {
  const task = await findTask(db, id);
  const known = task.push?.repository?.id ?? task.snapshot.repository;
  const name = named ?? (await db.remote.findUnique({ where: { id: known } }))?.name;
  if (!name) return;
  await findSeenRemote(db, principal, name);
  requireRole(principal, touchedBy(task)[0] === name ? "member" : "approver", name);
}
