import * as z from "zod";
import { EVERY, RepositoryName, Role } from "./access.js";
import { OWNER, PrincipalName } from "./actor.js";
import { listOf, Prose, SecretVariable } from "./fields.js";
import { isLoopback } from "./loopback.js";
import { orJust, spelt, NAMES } from "./spellings.js";

export function isPrivateUrl({ protocol, hostname }: URL): boolean {
  return protocol === "https:" || isLoopback(hostname);
}

const Issuer = z
  .url({ protocol: /^https?$/, error: "must be an https URL", abort: true })
  .refine((text) => isPrivateUrl(new URL(text)), "must be an https URL, unless it is on loopback")
  // The library would take such a URL as it stands, and check no issuer.
  .refine((text) => !text.includes("/.well-known/"), "must be the issuer itself, without /.well-known/...");

/** A role alone holds on every repository. */
const GroupRole = orJust(
  "role",
  z.strictObject({
    role: Role.describe("The role that the group gives."),
    repositories: listOf(RepositoryName, 1000).default([EVERY]).describe("Where it holds. `*` is everywhere."),
  }),
);

/** Before a `link`'s value, which is otherwise that of the name claim. */
export const BY_SUBJECT = "sub:";

const Links = spelt(
  [NAMES],
  (value): unknown => (Array.isArray(value) ? Object.fromEntries(value.map((name) => [name, name])) : value),
  z.record(PrincipalName, Prose.max(500)),
)
  .refine((links) => !Object.hasOwn(links, OWNER), `${OWNER} is whoever can read the server's home, and has no link`)
  .refine(
    (links) => new Set(Object.values(links).map((value) => value.toLowerCase())).size === Object.keys(links).length,
    "gives one person two accounts",
  );

export const OidcConfig = z
  .strictObject({
    name: Prose.max(100).default("single sign-on").describe("On the sign-in button."),
    issuer: Issuer.describe("The provider's URL: https, or http on loopback."),
    client_id: z
      .string("must be text; put a number in quotes")
      .pipe(Prose.max(500))
      .describe("This server's id at the provider."),
    client_secret_env: SecretVariable.optional().describe(
      "The variable that holds the client's secret. With no secret, it is a public client.",
    ),
    client_secret_file: Prose.optional().describe("The file that holds the client's secret."),
    client_auth: z
      .enum(["basic", "post"])
      .optional()
      .describe("How the secret is sent. By default in the body, if the provider takes that."),
    scopes: listOf(Prose.max(500), 50).default(["openid", "profile", "email"]).describe("The scopes to ask for."),
    name_claim: Prose.max(500)
      .default("preferred_username")
      .describe("Names a new account. Choose one that people cannot edit."),
    groups_claim: Prose.max(500)
      .default("groups")
      .describe("Lists a person's groups. It may be nested, as `realm_access.roles`."),
    groups: z.record(Prose.max(500), listOf(GroupRole, 100)).default({}).describe("Each group's roles."),
    link: Links.default({}).describe(
      "Existing accounts, and who at the provider may take each. A list means those of the same names.",
    ),
  })
  .refine(
    (oidc) => oidc.client_secret_env === undefined || oidc.client_secret_file === undefined,
    "takes client_secret_env or client_secret_file, not both",
  );
export type OidcConfig = z.infer<typeof OidcConfig>;
