import * as z from "zod";
import { TARGET_HEADER } from "../../proto/api.js";
import { HttpFailure } from "../errors.js";
import { checkLease, LeaseHeaders, leaseOf } from "../fleet/leases.js";
import type { Api, Services } from "../services.js";
import { relayToRegistry } from "./relay.js";

export function registryRoutes(api: Api, services: Services): void {
  api.post(
    "/v1/lease/registry",
    {
      config: { access: "runner" },
      schema: {
        summary: "Relay one of set-up's requests to an allowed registry",
        consumes: ["application/octet-stream"],
        headers: LeaseHeaders.extend({ [TARGET_HEADER]: z.string().describe("The method, a space and the URL") }),
      },
    },
    async (request, reply) => {
      const [, method = "", address = ""] = /^([A-Z]+) (https?:\S+)$/.exec(request.headers[TARGET_HEADER]) ?? [];
      const url = URL.parse(address);
      if (!url) throw new HttpFailure(400, "The target is not a method and a URL.");
      [url.username, url.password] = ["", ""];
      await checkLease(services.db, leaseOf(request));
      reply.hijack();
      await relayToRegistry(services, { method, url }, request.raw, reply.raw).catch(() => reply.raw.destroy());
    },
  );
}
