import { EVERY, Grant, roleOn, type AccountKind, type Role } from "../../proto/access.js";
import { PrincipalKind, type Actor } from "../../proto/actor.js";
import type { Tx } from "../prisma/database.js";

export type TokenUse = "api" | "session" | "ticket";

/** What a request showed. */
export interface Credential {
  sha256: string;
  use: TokenUse;
  parent: string | null;
  scope: Role | null;
  repositories: string[];
  expiresAt: Date | null;
  /** It was made before a model could declare itself, and still works in Lite without that. */
  predatesFingerprints: boolean;
}

export interface Principal extends Actor {
  id: string;
  /** As far as its token allows. */
  grants: Grant[];
  /** Of the server. */
  admin: boolean;
  /** Absent when a trigger acts in its name. */
  token?: Credential;
}

export interface PrincipalRow {
  id: string;
  kind: string;
  name: string;
  service: boolean;
}

export function actorOf({ kind, name, fingerprint, service }: Actor): Actor {
  return { kind, name, fingerprint, service };
}

export function toPrincipal({ id, kind, name, service }: PrincipalRow, grants: Grant[], token?: Credential): Principal {
  const admin = roleOn(grants, EVERY) === "admin";
  return { id, kind: PrincipalKind.parse(kind), name, service: service || undefined, grants, admin, token };
}

export function accountKindOf({ kind, service }: { kind: string; service?: boolean }): AccountKind {
  return service ? "service" : PrincipalKind.parse(kind);
}

/** Undefined for one who is unknown or disabled. */
export async function findUser(db: Tx, name: string): Promise<Principal | undefined> {
  const row = await db.principal.findFirst({
    where: { kind: "user", name, disabledAt: null },
    include: { grants: true },
  });
  return row ? toPrincipal(row, Grant.array().parse(row.grants)) : undefined;
}

/** An agent that must say which model it is, and has not. */
export function isUndeclared({ kind, service, fingerprint, token }: Actor & Pick<Principal, "token">): boolean {
  return kind === "agent" && !service && fingerprint === undefined && !token?.predatesFingerprints;
}
