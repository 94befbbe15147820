import * as z from "zod";
import { PrincipalKind, PrincipalName } from "./actor.js";
import { Prose } from "./fields.js";

// Who may do what, and the messages that say so.

/** Lowest first. Each may do all that those before it may. */
export const Role = z.enum(["viewer", "member", "approver", "admin"]);
export type Role = z.infer<typeof Role>;

/** In place of a repository's name. Whoever is admin of it is an admin of the server. */
export const EVERY = "*";

/** The name that a repository is registered under, or that its checkout's folder has. */
export const RepositoryName = Prose.max(255).refine((name) => !name.includes("/"), "must be a name, with no slash");

export const Grant = z.object({ repository: RepositoryName, role: Role });
export type Grant = z.infer<typeof Grant>;

export function atLeast(role: Role | undefined, needed: Role): boolean {
  return role !== undefined && Role.options.indexOf(role) >= Role.options.indexOf(needed);
}

export function roleOn(grants: Grant[], repository: string): Role | undefined {
  const held = grants.filter((grant) => grant.repository === repository || grant.repository === EVERY);
  return Role.options.findLast((role) => held.some((grant) => grant.role === role));
}

/** What a repository's name is to roles, budgets and reports. */
export function shortName(repository: string): string {
  return repository.replace(/^.*\//s, "");
}

/** A `service` account is recorded as an agent that declares no model. */
export const AccountKind = z.enum([...PrincipalKind.options, "service"]);
export type AccountKind = z.infer<typeof AccountKind>;

export const Me = z
  .object({
    kind: AccountKind,
    name: z.string(),
    /** As far as the token or session allows. */
    grants: z.array(Grant),
    admin: z.boolean(),
    /** The id of the token or session. */
    token: z.string(),
    expires_at: z.iso.datetime().nullable(),
  })
  .meta({ id: "Me" });
export type Me = z.infer<typeof Me>;

/** A browser sends this with each request that is not a GET. */
export const CSRF_HEADER = "x-csrf-token";

export const Session = z.object({
  me: Me.nullable(),
  csrf: z.string(),
  /** What to call the identity provider, if there is one. */
  oidc: z.object({ name: z.string() }).nullable(),
});
export type Session = z.infer<typeof Session>;

/** An API token, or a ticket from `countersign open`. */
export const SignInRequest = z.strictObject({ token: z.string().trim().max(200) });
export const Ticket = z.object({ url: z.string() });

/** The code that `countersign login` shows, typed into the console. */
export const LoginConfirmation = z.strictObject({ code: z.string().max(40) });

export const Account = z
  .object({
    kind: AccountKind,
    name: z.string(),
    /** `source` is `admin` or `oidc`. */
    grants: z.array(Grant.extend({ source: z.string() })),
    disabled: z.boolean(),
    oidc: z.boolean(),
    last_seen_at: z.iso.datetime().nullable(),
  })
  .meta({ id: "Account" });
export type Account = z.infer<typeof Account>;
export const AccountList = z.object({ users: z.array(Account) });

export const AccountRequest = z.strictObject({
  name: PrincipalName,
  kind: AccountKind.exclude(["runner"]).default("user"),
  grants: z.array(Grant).max(1000).default([]),
});

/** A null role takes the grant away. */
export const GrantRequest = z.strictObject({
  kind: AccountKind.optional(),
  repositories: z.array(RepositoryName).min(1).max(1000),
  role: Role.nullable(),
});

export const MAX_TOKEN_SECONDS = 10 * 366 * 86_400;

export const TokenRequest = z.strictObject({
  kind: AccountKind,
  name: PrincipalName,
  label: Prose.max(200).optional(),
  /** The most that it may do, whatever its holder may. */
  scope: Role.optional(),
  /** Where it works. By default, wherever its holder has a role. */
  repositories: z.array(RepositoryName).min(1, "must name a repository, or be left out").max(1000).optional(),
  expires_in_seconds: z.number().positive().max(MAX_TOKEN_SECONDS, "must be at most ten years").optional(),
});
export type TokenRequest = z.infer<typeof TokenRequest>;

export const TokenView = z
  .object({
    id: z.string(),
    kind: AccountKind,
    name: z.string(),
    /** `api` or `session`. */
    use: z.string(),
    label: z.string().nullable(),
    scope: Role.nullable(),
    repositories: z.array(z.string()),
    /** `live`, `expired` or `revoked`. */
    state: z.string(),
    created_at: z.iso.datetime(),
    expires_at: z.iso.datetime().nullable(),
    /** To the minute. */
    used_at: z.iso.datetime().nullable(),
  })
  .meta({ id: "Token" });
export type TokenView = z.infer<typeof TokenView>;
export const TokenList = z.object({ tokens: z.array(TokenView) });

/** An earlier release's server sends only the first three. */
export const TokenReply = z.object({
  kind: AccountKind,
  name: z.string(),
  token: z.string(),
  id: z.string().optional(),
  expires_at: z.iso.datetime().nullable().optional(),
  /** True if the account was made along with it. */
  added: z.boolean().optional(),
  /** What it may do now. */
  grants: z.array(Grant).optional(),
});
export type TokenReply = z.infer<typeof TokenReply>;

/** What a caller may do to a task, as far as its role goes. Later releases may add more. */
export const TASK_ACTIONS = ["approve", "revise", "cancel", "push"] as const;
export type TaskAction = (typeof TASK_ACTIONS)[number];
