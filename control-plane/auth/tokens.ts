import { atLeast, Grant, Role, roleOn, type TokenView } from "../../proto/access.js";
import type { Actor } from "../../proto/actor.js";
import { nkeyOf } from "../../proto/bus/nkey.js";
import { sha256 } from "../../proto/hash.js";
import { newToken, predatesRoles, tokenId } from "../../proto/token.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import type { Token } from "../prisma/generated/client.js";
import {
  accountKindOf,
  actorOf,
  toPrincipal,
  type Credential,
  type Principal,
  type PrincipalRow,
  type TokenUse,
} from "./principal.js";

export interface Terms extends Partial<Pick<Credential, "use" | "parent" | "scope" | "repositories" | "expiresAt">> {
  label?: string;
}

export interface Issued {
  token: string;
  id: string;
  expiresAt: Date | null;
}

/** The hashes of the older runner tokens whose keys this process has seen to. */
const keyed = new Set<string>();

export function inSeconds(seconds: number): Date {
  return new Date(Date.now() + seconds * 1000);
}

/** Tokens are 256 random bits, so a fast hash is enough to make the stored form useless to a thief. */
export async function authenticate(db: Db, token: string, uses: TokenUse[] = ["api"]): Promise<Principal | undefined> {
  const hash = sha256(token);
  const holder = await holderOf(db, hash, uses);
  // An earlier release stored no key, and only the token itself can give it.
  if (holder?.kind === "runner" && predatesRoles(token) && !keyed.has(hash)) {
    await db.token.updateMany({ where: { sha256: hash, natsKey: null }, data: { natsKey: nkeyOf(token).publicKey } });
    keyed.add(hash);
  }
  return holder;
}

export async function holderOf(db: Db, hash: string, uses: TokenUse[]): Promise<Principal | undefined> {
  const [row] = await db.$queryRaw<(PrincipalRow & Credential & { grants: unknown; idle: boolean })[]>`
    SELECT id, kind, name, service, sha256, use, parent, scope, repositories, expires_at AS "expiresAt",
           predates_fingerprints AS "predatesFingerprints", coalesce(used_at < now() - interval '1 minute', true) AS idle,
           (SELECT json_agg(role_grant) FROM role_grant WHERE role_grant.principal_id = id) AS grants
    FROM token JOIN principal ON id = principal_id
    WHERE sha256 = ${hash} AND revoked_at IS NULL AND disabled_at IS NULL AND coalesce(expires_at > now(), true)`;
  if (!row || !uses.includes(row.use)) return undefined;
  if (row.idle) await db.$executeRaw`UPDATE token SET used_at = now() WHERE sha256 = ${hash}`;
  const { use, parent, scope, repositories, expiresAt, predatesFingerprints } = row;
  const token = { sha256: hash, use, parent, scope, repositories, expiresAt, predatesFingerprints };
  return toPrincipal(row, narrow(Grant.array().parse(row.grants ?? []), token), token);
}

/** What is left of a holder's grants within a token's scope. */
export function narrow(grants: Grant[], { scope, repositories }: Pick<Credential, "scope" | "repositories">): Grant[] {
  const names = new Set(repositories.length > 0 ? repositories : grants.map(({ repository }) => repository));
  return [...names].sort().flatMap((repository) => {
    const role = roleOn(grants, repository);
    return role ? { repository, role: scope && atLeast(role, scope) ? scope : role } : [];
  });
}

export async function issueToken(
  tx: Tx,
  holder: Actor & { id: string },
  terms: Terms,
  by: Actor | null,
  token = newToken(),
): Promise<Issued> {
  const natsKey = holder.kind === "runner" ? nkeyOf(token).publicKey : null;
  const row = await tx.token.create({ data: { ...terms, natsKey, sha256: sha256(token), principalId: holder.id } });
  const { use, label, scope, repositories, expiresAt } = row;
  const id = tokenId(row.sha256);
  if (use === "session") await appendToLedger(tx, null, [{ type: "signed_in", data: { id, by } }]);
  if (use === "api") {
    const data = { holder: actorOf(holder), id, label, scope, repositories, expires_at: expiresAt?.toISOString(), by };
    await appendToLedger(tx, null, [{ type: "token_created", data }]);
  }
  return { token, id, expiresAt };
}

/** Another credential for the same holder. It does no more, and lasts no longer, than the API token behind this one. */
export function deriveToken(
  db: Db,
  holder: Principal,
  { seconds, ...terms }: { use: TokenUse; seconds: number; label?: string },
): Promise<Issued> {
  const { token } = holder;
  const parent = token?.use === "api" ? token.sha256 : (token?.parent ?? null);
  return db.$transaction(async (tx) => {
    // Locked, so that a revocation either finds the new token or is seen by it.
    const [bound] = await tx.$queryRaw<Pick<Token, "expiresAt" | "revokedAt">[]>`
      SELECT expires_at AS "expiresAt", revoked_at AS "revokedAt" FROM token WHERE sha256 = ${parent} FOR SHARE`;
    const ends = [inSeconds(seconds), bound?.expiresAt, bound?.revokedAt].flatMap((end) => end?.getTime() ?? []);
    const inherited = { parent, scope: token?.scope, repositories: token?.repositories };
    return issueToken(tx, holder, { ...terms, ...inherited, expiresAt: new Date(Math.min(...ends)) }, actorOf(holder));
  });
}

export function viewToken(row: Token & { principal: PrincipalRow }): TokenView {
  const { principal, use, label, repositories, expiresAt } = row;
  const expired = expiresAt !== null && expiresAt <= new Date();
  return {
    id: tokenId(row.sha256),
    kind: accountKindOf(principal),
    name: principal.name,
    use,
    label,
    scope: Role.nullable().parse(row.scope),
    repositories,
    state: row.revokedAt ? "revoked" : expired ? "expired" : "live",
    created_at: row.createdAt.toISOString(),
    expires_at: expiresAt?.toISOString() ?? null,
    used_at: row.usedAt?.toISOString() ?? null,
  };
}
