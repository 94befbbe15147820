import * as z from "zod";
import type { Actor } from "../../proto/actor.js";
import { Prose } from "../../proto/fields.js";
import { Queue, QueueCancellation, QueueCancelled, QueueQuery, RunnerList } from "../../proto/fleet.js";
import { actorOf } from "../auth/principal.js";
import type { Api, Services } from "../services.js";
import { cancelQueued, readQueue } from "./queue.js";
import { listRunners, revokeRunner, setDrained } from "./runners.js";

const reads = { access: { role: "viewer", of: "some" } } as const;
const changes = { access: "admin" } as const;

export function runnerRoutes(api: Api, services: Services): void {
  const response = { 200: RunnerList };
  api.get(
    "/v1/runners",
    { config: reads, schema: { summary: "Each runner, and what it holds", response } },
    async ({ principal }) => ({ runners: await listRunners(services.db, principal) }),
  );

  const action = (verb: string, summary: string, act: (name: string, by: Actor) => Promise<void>): void => {
    api.post(
      `/v1/runners/:name/${verb}`,
      { config: changes, schema: { summary, params: z.object({ name: Prose.max(200) }), response } },
      async ({ params, principal }) => {
        await act(params.name, actorOf(principal));
        return { runners: await listRunners(services.db, principal) };
      },
    );
  };
  action("drain", "Let a runner finish what it holds, and claim no more", (name, by) =>
    setDrained(services, name, true, by),
  );
  action("resume", "Let a drained runner claim work again", (name, by) => setDrained(services, name, false, by));
  action("revoke", "End a runner's tokens, and queue its work again", (name, by) => revokeRunner(services, name, by));
}

export function queueRoutes(api: Api, services: Services): void {
  api.get(
    "/v1/queue",
    {
      config: reads,
      schema: { summary: "What waits for a runner, and why", querystring: QueueQuery, response: { 200: Queue } },
    },
    ({ principal, query }) => readQueue(services, principal, query),
  );

  api.post(
    "/v1/queue/cancel",
    {
      config: changes,
      schema: {
        summary: "Cancel those of these tasks that are still queued",
        body: QueueCancellation,
        response: { 200: QueueCancelled },
      },
    },
    ({ principal, body }) => cancelQueued(services, body.tasks, actorOf(principal)),
  );
}
