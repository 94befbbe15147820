import * as z from "zod";
import { Account, AccountKind, AccountList, AccountRequest, EVERY, GrantRequest } from "../../proto/access.js";
import { PrincipalName } from "../../proto/actor.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Api, Services } from "../services.js";
import { findAccount, listAccounts, nameOf, openAccount, refuseIfOwner } from "./accounts.js";
import { actorOf, type Principal } from "./principal.js";
import { revokeTokens } from "./revoke.js";
import { holds, requireRole } from "./roles.js";

export function userRoutes(api: Api, services: Services): void {
  const { db } = services;
  const config = { access: "admin" } as const;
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
    async ({ principal }) => ({ users: (await listAccounts(db)).map((user) => seenBy(principal, user)) }),
  );

  api.get(
    "/v1/users/:name",
    { config, schema: { summary: "An account", params, querystring: body, response } },
    async ({ params: { name }, query: { kind } }) => view((await findAccount(db, name, kind)).id),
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
      return seenBy(principal, await view(row.id));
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

/** The admin of one repository does not learn the names of the others. */
function seenBy(principal: Principal, user: Account): Account {
  const grants = user.grants.filter(({ repository }) => repository === EVERY || holds(principal, "admin", repository));
  return { ...user, grants };
}
