import * as z from "zod";
import { Done } from "../../../proto/api.js";
import { Limit, TriggerList } from "../../../proto/trigger.js";
import type { Api, Services } from "../../services.js";
import { receive } from "./receive.js";
import { eventsPath, listOrders, listStuck, listTriggers } from "./views.js";
import { wake } from "./wake.js";

const MAX_EVENT_BYTES = 2 * 2 ** 20;

export function issueRoutes(api: Api, services: Services): void {
  api.get(
    "/v1/triggers",
    {
      config: { access: { role: "viewer", of: "every" } },
      schema: {
        summary: "The forge triggers, and what became of their newest orders",
        querystring: z.object({ limit: Limit }),
        response: { 200: TriggerList },
      },
    },
    async ({ query }) => ({
      triggers: await listTriggers(services),
      orders: await listOrders(services, query.limit),
      stuck: await listStuck(services),
    }),
  );

  api.post(
    "/v1/triggers/retry",
    {
      config: { access: { role: "member", of: "every" } },
      schema: { summary: "Try each stuck issue again now", response: { 200: Done } },
    },
    async () => {
      await wake(services.db, { problem: { not: null } });
      return { status: "ok" as const };
    },
  );

  // In a scope of its own, where a body stays the bytes that were signed.
  void api.register((scope, _options, done) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, parsed) => {
      parsed(null, body);
    });
    scope.post<{ Params: { name: string }; Body: Buffer | undefined }>(
      eventsPath(":name"),
      {
        config: { access: "signed" },
        bodyLimit: MAX_EVENT_BYTES,
        // Hidden from OpenAPI, since the body is the forge's and no client of ours sends it.
        schema: { summary: "Take a forge's event about an issue or a pull request; safe to repeat", hide: true },
      },
      async ({ params, headers, body = Buffer.alloc(0) }) => ({
        version: 1,
        status: "ok",
        ...(await receive(services, params.name, headers, body)),
      }),
    );
    done();
  });
}
