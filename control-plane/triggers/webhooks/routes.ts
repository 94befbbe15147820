import { randomUUID } from "node:crypto";
import * as z from "zod";
import { clip } from "../../../proto/text.js";
import { Limit, WebhookDelivery, WebhookList } from "../../../proto/trigger.js";
import { HttpFailure } from "../../errors.js";
import type { Api, Services } from "../../services.js";
import { requireEntry } from "../settings.js";
import type { Message } from "./news.js";
import { deliveryOf } from "./queue.js";
import { readKeys, send } from "./send.js";
import { listWebhooks, viewDelivery } from "./views.js";

export function webhookRoutes(api: Api, services: Services): void {
  const { db } = services;
  const config = { access: "admin" } as const;
  const response = { 200: WebhookDelivery };

  api.get(
    "/v1/webhooks",
    {
      config: { access: { role: "viewer", of: "every" } },
      schema: {
        summary: "The outgoing webhooks, and their newest deliveries",
        querystring: z.object({ limit: Limit, failed: z.stringbool().default(false) }),
        response: { 200: WebhookList },
      },
    },
    async ({ query: { limit, failed } }) => {
      const where = failed ? { state: "failed" } : {};
      const rows = await db.webhookDelivery.findMany({ where, orderBy: { seq: "desc" }, take: limit });
      return { webhooks: await listWebhooks(services), deliveries: rows.map(viewDelivery) };
    },
  );

  api.post(
    "/v1/webhooks/:name/test",
    {
      config,
      schema: { summary: "Send a signed test message, once", params: z.object({ name: z.string() }), response },
    },
    async ({ params: { name } }) => {
      const webhook = requireEntry(services, "webhooks", name);
      readKeys(services, name, webhook);
      const message: Message = { version: 1, type: "webhook.test", timestamp: new Date().toISOString(), data: {} };
      // It is never pending, so it is never retried.
      const data = { ...deliveryOf(name, randomUUID(), message), state: "failed", nextAt: null };
      return viewDelivery(await send(services, webhook, await db.webhookDelivery.create({ data })));
    },
  );

  api.post(
    "/v1/webhook-deliveries/:id/retry",
    {
      config,
      schema: {
        summary: "Send a delivery again now, with the same id",
        params: z.object({ id: z.string() }),
        response,
      },
    },
    async ({ params: { id } }) => {
      const delivery = /^\w+$/.test(id) && (await db.webhookDelivery.findUnique({ where: { id } }));
      if (!delivery) {
        throw new HttpFailure(404, `No delivery has the id "${clip(id, 40)}".\nNext: countersign webhooks`);
      }
      return viewDelivery(await send(services, requireEntry(services, "webhooks", delivery.webhook), delivery));
    },
  );
}
