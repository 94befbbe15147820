import type { OidcConfig } from "../../proto/oidc-config.js";

export type Claims = Record<string, unknown>;

/** What the provider vouches for. */
export interface Identity {
  issuer: string;
  sub: string;
  /** Undefined where the claim is missing, or is an e-mail address that nobody verified. */
  name: string | undefined;
  groups: string[] | undefined;
  /** Entra leaves out the groups of someone who is in very many. */
  overflows: boolean;
}

/** A dot leads into an object, unless it is part of a name such as `https://example.com/groups`. */
function lookUp(value: unknown, path: string): unknown {
  if (typeof value !== "object" || value === null) return undefined;
  const found = Object.entries(value as Claims).map(([key, inner]) =>
    key === path ? inner : path.startsWith(`${key}.`) ? lookUp(inner, path.slice(key.length + 1)) : undefined,
  );
  return found.find((inner) => inner !== undefined && inner !== null);
}

function readClaim(claims: Claims, path: string): unknown {
  // Many providers let people type any address. Some send the flag as text.
  if (path === "email" && claims.email_verified !== true && claims.email_verified !== "true") return undefined;
  return lookUp(claims, path);
}

/** Each claim comes from the first source that has it. */
export function identify(oidc: OidcConfig, token: Claims & { iss: string; sub: string }, more: Claims = {}): Identity {
  const read = (path: string): unknown => readClaim(token, path) ?? readClaim(more, path);
  const [name, groups] = [read(oidc.name_claim), read(oidc.groups_claim)];
  return {
    issuer: token.iss,
    sub: token.sub,
    name: typeof name === "string" && name !== "" ? name : undefined,
    groups: groups === undefined ? undefined : [groups].flat().filter((group) => typeof group === "string"),
    overflows: lookUp(token._claim_names, oidc.groups_claim) !== undefined,
  };
}
