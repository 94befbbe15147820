import { EVERY } from "../../proto/access.js";
import { Canary, CanaryRequest, Health, Pins } from "../../proto/health.js";
import { checkSettings } from "../admin/reload.js";
import { holds } from "../auth/roles.js";
import { READS_TASK } from "../auth/rules.js";
import type { Api, Services } from "../services.js";
import { TaskParams } from "../tasks/params.js";
import { viewCanary } from "./canary-view.js";
import { sendCanary } from "./canary.js";
import { checkServer } from "./checks.js";
import { providersInUse, renewListing } from "./listings.js";
import { pinsOf, readSeen } from "./pins.js";
import { checkTriggers } from "./triggers.js";

export function healthRoutes(api: Api, services: Services): void {
  const { configPath } = services;
  const config = { access: { role: "member", of: "every" } } as const;

  api.get(
    "/v1/doctor",
    {
      config: { access: { role: "viewer", of: "some" } },
      schema: { summary: "Check all that tasks need, with no call to a provider", response: { 200: Health } },
    },
    async ({ principal }) => {
      const server = checkSettings(services);
      const routes = Object.entries(services.config.routes).map(([name, { agent = null, model = null }]) => ({
        name,
        agent,
        model,
      }));
      // They name repositories, and what is to be done there.
      const triggers = holds(principal, "viewer", EVERY) ? await checkTriggers(services) : [];
      return { checks: [server, ...(await checkServer(services)), ...triggers], routes };
    },
  );

  api.post(
    "/v1/canaries",
    { config, schema: { summary: "Send a route a one-word task", body: CanaryRequest, response: { 200: Canary } } },
    async ({ principal, body }) => viewCanary(services, await sendCanary(services, principal, body)),
  );

  api.get(
    "/v1/canaries/:id",
    {
      config: { access: READS_TASK },
      schema: { summary: "What answered a canary", params: TaskParams, response: { 200: Canary } },
    },
    ({ params }) => viewCanary(services, params.id),
  );

  api.post(
    "/v1/models/check",
    { config, schema: { summary: "Compare each pin with its provider's listing, now", response: { 200: Pins } } },
    async () => {
      const listings = await Promise.all(providersInUse(services.config).map((name) => renewListing(services, name)));
      return { pins: pinsOf(services, await readSeen(services)), listings, config_path: configPath };
    },
  );
}
