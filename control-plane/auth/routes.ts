import * as z from "zod";
import {
  Account,
  AccountKind,
  AccountList,
  AccountRequest,
  GrantRequest,
  TokenList,
  TokenReply,
  TokenRequest,
} from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import { clip } from "../../proto/text.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Api, Services } from "../services.js";
import { createToken, findAccount, listAccounts, nameOf, openAccount, refuseIfOwner } from "./accounts.js";
import { accountKindOf, actorOf } from "./principal.js";
import { revokeTokens } from "./revoke.js";
import { holds, requireRole } from "./roles.js";
import { tokenId, viewToken } from "./tokens.js";

const MOST_TOKENS = 1000;
const config = { access: "admin" } as const;

export function userRoutes(api: Api, services: Services): void {
  const { db } = services;
  const params = z.object({ name: PrincipalName });
  const body = z.strictObject({ kind: AccountKind.optional() });
  const response = { 200: Account };
  const view = async (id: string): Promise<Account> => Account.parse((await listAccounts(db, { id }))[0]);
  const someAdmin = { access: { role: "admin", of: "some" } } as const;

  api.get(
    "/v1/users",
    {
      config: someAdmin,
      schema: {
        summary: "The accounts, with their roles on the repositories that the caller is admin of",
        response: { 200: AccountList },
      },
    },
    async ({ principal }) => ({
      users: (await listAccounts(db)).map((user) => ({
        ...user,
        grants: user.grants.filter(({ repository }) => repository === "*" || holds(principal, "admin", repository)),
      })),
    }),
  );

  api.post(
    "/v1/users",
    { config, schema: { summary: "Add an account", body: AccountRequest, response } },
    async ({ body, principal }) => {
      const { row, added } = await db.$transaction((tx) => openAccount(tx, body, body.grants, actorOf(principal)));
      if (added) return view(row.id);
      throw new HttpFailure(
        400,
        `The ${body.kind} ${body.name} exists.\nNext: countersign admin user grant ${body.name} ROLE`,
        "needs_context",
        { exists: true },
      );
    },
  );

  api.post(
    "/v1/users/:name/grants",
    {
      config: someAdmin,
      schema: { summary: "Give, change or take away a role", params, body: GrantRequest, response },
    },
    async ({ params: { name }, body: { kind, repositories, role }, principal }) => {
      for (const repository of repositories) requireRole(principal, "admin", repository);
      const row = await findAccount(db, name, kind);
      refuseIfOwner(row);
      const own = { principalId: row.id, source: "admin" };
      await db.$transaction(async (tx) => {
        await tx.grant.deleteMany({ where: { ...own, repository: { in: repositories } } });
        const data = role ? repositories.map((repository) => ({ ...own, repository, role })) : [];
        await tx.grant.createMany({ data, skipDuplicates: true });
        await appendToLedger(tx, null, [
          { type: "role_set", data: { user: nameOf(row), repositories, role, by: actorOf(principal) } },
        ]);
      });
      const user = await view(row.id);
      return {
        ...user,
        grants: user.grants.filter(({ repository }) => repository === "*" || holds(principal, "admin", repository)),
      };
    },
  );

  api.post(
    "/v1/users/:name/disable",
    {
      config,
      schema: {
        summary: "Revoke all of an account's tokens and sessions, and let it have no more",
        params,
        body,
        response,
      },
    },
    async ({ params: { name }, body: { kind }, principal }) => {
      const row = await findAccount(db, name, kind);
      refuseIfOwner(row);
      const happening = { type: "user_disabled", data: { user: nameOf(row), by: actorOf(principal) } };
      await revokeTokens(services, { principalId: row.id }, happening, (tx) =>
        tx.principal.update({ where: { id: row.id }, data: { disabledAt: new Date() } }),
      );
      return view(row.id);
    },
  );

  api.post(
    "/v1/users/:name/enable",
    { config, schema: { summary: "Let a disabled account sign in again", params, body, response } },
    async ({ params: { name }, body: { kind }, principal }) => {
      const row = await findAccount(db, name, kind);
      await db.$transaction(async (tx) => {
        await tx.principal.update({ where: { id: row.id }, data: { disabledAt: null } });
        await appendToLedger(tx, null, [{ type: "user_enabled", data: { user: nameOf(row), by: actorOf(principal) } }]);
      });
      return view(row.id);
    },
  );
}

export function tokenRoutes(api: Api, services: Services): void {
  const { db } = services;
  const include = { principal: true };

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
        response: { 200: TokenList },
      },
    },
    async ({ query: { name, all } }) => {
      const live = { revokedAt: null, OR: [{ expiresAt: null }, { expiresAt: { gt: new Date() } }] };
      const where = { principal: { name }, use: { not: "ticket" }, ...(all ? {} : live) };
      const rows = await db.token.findMany({ where, include, orderBy: { createdAt: "desc" }, take: MOST_TOKENS });
      return { tokens: rows.map(viewToken) };
    },
  );

  api.post(
    "/v1/tokens/:id/revoke",
    {
      config,
      schema: {
        summary: "End a token at once, and every session that was made with it",
        params: z.object({ id: z.string() }),
        response: { 200: TokenList },
      },
    },
    async ({ params: { id }, principal }) => {
      const row =
        /^[0-9a-f]{12}$/.test(id) && (await db.token.findFirst({ where: { sha256: { startsWith: id } }, include }));
      if (!row)
        throw new HttpFailure(404, `No token has the id "${clip(id, 12)}".\nNext: countersign admin token list`);
      const { sha256, principal: holder } = row;
      const data = {
        id: tokenId(sha256),
        holder: { kind: accountKindOf(holder), name: holder.name },
        by: actorOf(principal),
      };
      const ids = [id, ...(await revokeTokens(services, { sha256 }, { type: "token_revoked", data }))];
      const where = { principalId: holder.id, OR: ids.map((start) => ({ sha256: { startsWith: start } })) };
      return { tokens: (await db.token.findMany({ where, include, orderBy: { createdAt: "asc" } })).map(viewToken) };
    },
  );
}
