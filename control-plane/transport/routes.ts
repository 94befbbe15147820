import { NatsAccess, natsUrl, NATS_VARIABLE } from "../../proto/bus/nats-access.js";
import { Failure } from "../../proto/status.js";
import { tokenId } from "../../proto/token.js";
import type { Api, Services } from "../services.js";

export function natsRoutes(api: Api, { db }: Services): void {
  api.get(
    "/v1/nats",
    {
      config: { access: "admin" },
      schema: { summary: "Who should be let into NATS. It holds no secret", response: { 200: NatsAccess } },
    },
    async () => {
      const address = process.env[NATS_VARIABLE]?.trim();
      if (!address) {
        throw new Failure("needs_context", `This server uses no NATS.\nNext: start it with ${NATS_VARIABLE} set`);
      }
      const { user, password } = natsUrl(address);
      const tokens = await db.token.findMany({
        where: {
          principal: { kind: "runner", disabledAt: null },
          revokedAt: null,
          OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }],
        },
        include: { principal: true },
        orderBy: [{ principal: { name: "asc" } }, { createdAt: "asc" }],
      });
      return {
        version: 1 as const,
        // Without a password, what stands in the user's place is itself a secret.
        server_user: password ? user : null,
        runners: tokens.map((row) => ({ name: row.principal.name, token: tokenId(row.sha256), nkey: row.natsKey })),
      };
    },
  );
}
