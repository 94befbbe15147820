import { ConfigDigest, digestOf, Reloaded } from "../../proto/config-changes.js";
import { actorOf } from "../auth/principal.js";
import type { Api, Services } from "../services.js";
import { followReloads, reload } from "./reload.js";
import { keepFollowing } from "./revisions.js";

export function configRoutes(api: Api, services: Services): void {
  const config = { access: "admin" } as const;
  keepFollowing(api, services, "config", (revision) => followReloads(services, revision));

  api.get(
    "/v1/config/digest",
    { config, schema: { summary: "A hash of each setting that is in force", response: { 200: ConfigDigest } } },
    () => ({ digest: digestOf(services.config) }),
  );

  api.post(
    "/v1/config/reload",
    { config, schema: { summary: "Have every replica read its configuration again", response: { 200: Reloaded } } },
    ({ principal }) => reload(services, actorOf(principal)),
  );
}
