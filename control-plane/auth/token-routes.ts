import * as z from "zod";
import { TokenList, TokenReply, TokenRequest } from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import { clip } from "../../proto/text.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import type { Prisma } from "../prisma/generated/client.js";
import type { Api, Services } from "../services.js";
import { createToken } from "./accounts.js";
import { accountKindOf, actorOf } from "./principal.js";
import { revokeTokens } from "./revoke.js";
import { viewToken } from "./tokens.js";

const MOST_TOKENS = 1000;
const include = { principal: true } as const;
type Row = Prisma.TokenGetPayload<{ include: typeof include }>;

export function tokenRoutes(api: Api, services: Services): void {
  const { db } = services;
  const config = { access: "admin" } as const;
  const params = z.object({ id: z.string() });
  const response = { 200: TokenList };

  api.post(
    "/v1/tokens",
    {
      config,
      schema: { summary: "Make a token. Only its hash is kept", body: TokenRequest, response: { 200: TokenReply } },
    },
    ({ body, principal }) => createToken(db, body, principal),
  );

  api.get(
    "/v1/tokens",
    {
      config,
      schema: {
        summary: "The newest 1,000 tokens and sessions",
        querystring: z.object({
          name: PrincipalName.optional(),
          all: z.stringbool().default(false).describe("Also the expired and the revoked"),
        }),
        response,
      },
    },
    async ({ query: { name, all } }) => {
      const where = { principal: { name }, use: { not: "ticket" }, ...(all ? {} : live()) };
      const rows = await db.token.findMany({ where, include, orderBy: { createdAt: "desc" }, take: MOST_TOKENS });
      return { tokens: rows.map(viewToken) };
    },
  );

  api.get(
    "/v1/tokens/:id",
    { config, schema: { summary: "A token, and then the live ones that were made with it", params, response } },
    async ({ params: { id } }) => ({ tokens: (await findFamily(db, id)).map(viewToken) }),
  );

  api.post(
    "/v1/tokens/:id/revoke",
    { config, schema: { summary: "End a token at once, and all that were made with it", params, response } },
    async ({ params: { id }, principal }) => {
      const family = await findFamily(db, id);
      const [{ sha256, principal: holder }] = family;
      const data = { id, holder: { kind: accountKindOf(holder), name: holder.name }, by: actorOf(principal) };
      await revokeTokens(services, { sha256 }, { type: "token_revoked", data });
      return { tokens: family.map((row) => viewToken({ ...row, revokedAt: new Date() })) };
    },
  );
}

function live(): Prisma.TokenWhereInput {
  return { revokedAt: null, OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }] };
}

async function findFamily(db: Db, id: string): Promise<[Row, ...Row[]]> {
  const row =
    /^[0-9a-f]{12}$/.test(id) && (await db.token.findFirst({ where: { sha256: { startsWith: id } }, include }));
  if (!row) throw new HttpFailure(404, `No token has the id "${clip(id, 12)}".\nNext: countersign admin token list`);
  const family: [Row, ...Row[]] = [row];
  for (const { sha256 } of family) {
    family.push(...(await db.token.findMany({ where: { parent: sha256, ...live() }, include })));
  }
  return family;
}
