import { randomBytes } from "node:crypto";

export function newToken(): string {
  return `cst_2_${randomBytes(32).toString("base64url")}`;
}

/** A token from before roles keeps working where it did: in the clear, and under any host name. */
export function predatesRoles(token: string): boolean {
  return /^cst_(?!2_[\w-]{43}$)/.test(token);
}

/** Enough of its hash to name a token in public. */
export function tokenId(hash: string): string {
  return hash.slice(0, 12);
}
