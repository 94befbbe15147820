import { queueRoutes, runnerRoutes } from "../fleet/admin-routes.js";
import { providerRoutes } from "../gateway/provider-routes.js";
import type { Api, Services } from "../services.js";
import { configRoutes } from "./config-routes.js";

export function adminRoutes(api: Api, services: Services): void {
  for (const routes of [runnerRoutes, queueRoutes, providerRoutes, configRoutes]) routes(api, services);
}
