import { expect, test } from "vitest";
import { identify } from "../../control-plane/oidc/claims.js";
import { OidcConfig } from "../../proto/oidc-config.js";

const base = { issuer: "https://id.example.com", client_id: "countersign" };
const read = (settings, claims, more?) =>
  identify(OidcConfig.parse({ ...base, ...settings }), { iss: base.issuer, sub: "1", ...claims }, more);

test.each([
  ["realm_access.roles", { realm_access: { roles: ["web", 1] } }],
  ["https://example.com/groups", { "https://example.com/groups": ["web"] }],
  ["resource_access.app.example.roles", { resource_access: { "app.example": { roles: ["web"] } } }],
  ["hd", { hd: "web" }],
])("groups are read from %s", (groups_claim, claims) => {
  expect(read({ groups_claim }, claims).groups).toEqual(["web"]);
});

test("an e-mail address counts only where its own source says that it is verified", () => {
  const [settings, email] = [{ name_claim: "email", groups_claim: "email" }, "developer@example.com"];
  expect(read(settings, { email }, { email_verified: true })).toMatchObject({ name: undefined, groups: undefined });
  expect(read(settings, { email }, { email, email_verified: true })).toMatchObject({ name: email, groups: [email] });
});

test.each([
  [{ issuer: "http://id.example.com" }, "loopback"],
  [{ issuer: "https://id.example.com/.well-known/openid-configuration" }, "issuer itself"],
  [{ link: ["owner"] }, "has no link"],
  [{ link: { developer: "same", maintainer: "Same" } }, "two accounts"],
  [{ client_secret_env: "SECRET", client_secret_file: "secret" }, "not both"],
])("%j is refused", (settings, message) => {
  expect(OidcConfig.safeParse({ ...base, ...settings }).error.message).toContain(message);
});
