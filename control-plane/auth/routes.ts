import { TokenReply, TokenRequest } from "../../proto/api.js";
import type { Api, Services } from "../services.js";
import { actorOf, createToken } from "./tokens.js";

export function authRoutes(api: Api, { db }: Services): void {
  api.post(
    "/v1/tokens",
    {
      config: { access: "admin" },
      schema: { summary: "Make a token. Only its hash is kept", body: TokenRequest, response: { 200: TokenReply } },
    },
    async ({ body, principal }) => ({
      ...body,
      token: await createToken(db, { ...body, admin: false }, actorOf(principal)),
    }),
  );
}
