import { randomBytes } from "node:crypto";
import { PrincipalKind, type Actor } from "../../proto/evidence.js";
import { sha256 } from "../../proto/hash.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db } from "../prisma/database.js";

export interface Principal extends Actor {
  id: string;
  admin: boolean;
}

export function actorOf({ kind, name }: Actor): Actor {
  return { kind, name };
}

/** Tokens are 256 random bits, so a fast hash is enough to make the stored form useless to a thief. */
export async function authenticate(db: Db, token: string): Promise<Principal | undefined> {
  const principal = await db.principal.findFirst({ where: { tokens: { some: { sha256: sha256(token) } } } });
  return principal ? { ...principal, kind: PrincipalKind.parse(principal.kind) } : undefined;
}

export async function createToken(db: Db, holder: Omit<Principal, "id">, by: Actor | null): Promise<string> {
  const token = `cst_${randomBytes(32).toString("base64url")}`;
  const { kind, name } = holder;
  await db.$transaction(async (tx) => {
    const { id } = await tx.principal.upsert({
      where: { kind_name: { kind, name } },
      create: holder,
      update: { name },
    });
    await tx.token.create({ data: { sha256: sha256(token), principalId: id } });
    await appendToLedger(tx, null, [{ type: "token_created", data: { holder: { kind, name }, by } }]);
  });
  return token;
}

export async function ensureToken(db: Db, holder: Omit<Principal, "id">, current?: string): Promise<string> {
  const known = current === undefined ? undefined : await authenticate(db, current);
  return current && known?.kind === holder.kind && known.name === holder.name ? current : createToken(db, holder, null);
}
