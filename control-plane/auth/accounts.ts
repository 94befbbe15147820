import {
  EVERY,
  Grant,
  type Account,
  type AccountKind,
  type TokenReply,
  type TokenRequest,
} from "../../proto/access.js";
import { OWNER, type Actor } from "../../proto/actor.js";
import { sha256 } from "../../proto/hash.js";
import { clip } from "../../proto/text.js";
import { HttpFailure } from "../errors.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import type { Prisma } from "../prisma/generated/client.js";
import type { Services } from "../services.js";
import { accountKindOf, actorOf, toPrincipal } from "./principal.js";
import { authenticate, inSeconds, issueToken, narrow } from "./tokens.js";

/** The role on every repository of an account that is made along with its token. Releases before roles gave as much. */
const FIRST_ROLES = { user: "approver", agent: "approver", service: "member", runner: undefined } as const;

const include = { grants: { orderBy: { repository: "asc" } } } as const;
export type AccountRow = Prisma.PrincipalGetPayload<{ include: typeof include }>;

export interface Named {
  kind: AccountKind;
  name: string;
}

const storedKind = (kind: AccountKind): string => (kind === "service" ? "agent" : kind);

export function nameOf(row: AccountRow): Named {
  return { kind: accountKindOf(row), name: row.name };
}

/** Finds the account, or makes it with these grants. */
export async function openAccount(
  tx: Tx,
  { kind, name }: Named,
  grants: Grant[],
  by: Actor | null,
): Promise<{ row: AccountRow; added: boolean }> {
  // No URL could name it.
  if (/^\.\.?$/.test(name)) throw new HttpFailure(400, "A name needs more than dots.");
  const key = { kind: storedKind(kind), name };
  const { count } = await tx.principal.createMany({
    data: [{ ...key, service: kind === "service" }],
    skipDuplicates: true,
  });
  const row = await tx.principal.findUniqueOrThrow({ where: { kind_name: key }, include });
  // A forgotten --kind must not make a person, who can sign off, in the name of a service account.
  const others = count === 0 ? [row] : await tx.principal.findMany({ where: { name, kind: { not: "runner" } } });
  const rival = others.find((other) => kind !== "runner" && other.service !== row.service) ?? row;
  if (accountKindOf(rival) !== kind) {
    const known = accountKindOf(rival);
    throw new HttpFailure(
      400,
      `${name} is the name of an account of the kind ${known}.\nNext: add --kind ${known}, or choose another name`,
    );
  }
  if (count === 0) return { row, added: false };
  const data = grants.map((grant) => ({ ...grant, principalId: row.id, source: "admin" }));
  await tx.grant.createMany({ data, skipDuplicates: true });
  if (by) await appendToLedger(tx, null, [{ type: "user_added", data: { user: { kind, name }, grants, by } }]);
  return { row: { ...row, grants: data }, added: true };
}

/** A name alone will do, unless accounts of several kinds have it. */
export async function findAccount(db: Db, name: string, kind?: AccountKind): Promise<AccountRow> {
  const rows = (await db.principal.findMany({ where: { name, kind: { not: "runner" } }, include })).filter(
    (row) => kind === undefined || accountKindOf(row) === kind,
  );
  const [row, other] = rows;
  if (!row) {
    throw new HttpFailure(404, `There is no ${kind ?? "user"} ${clip(name, 100)}.\nNext: countersign admin user list`);
  }
  if (other) {
    const kinds = rows.map(accountKindOf).join(" or ");
    throw new HttpFailure(400, `Several accounts are named ${name}.\nNext: add --kind ${kinds}`);
  }
  return row;
}

export async function listAccounts(db: Db, where: Prisma.PrincipalWhereInput = {}): Promise<Account[]> {
  const rows = await db.principal.findMany({
    where: { ...where, kind: { not: "runner" } },
    include,
    orderBy: { name: "asc" },
  });
  const uses = await db.token.groupBy({ by: ["principalId"], where: { principal: where }, _max: { usedAt: true } });
  const seen = new Map(uses.map(({ principalId, _max }) => [principalId, _max.usedAt?.toISOString()]));
  return rows.map((row) => ({
    ...nameOf(row),
    grants: row.grants.map((grant) => ({ ...Grant.parse(grant), source: grant.source })),
    disabled: row.disabledAt !== null,
    oidc: row.subject !== null,
    last_seen_at: seen.get(row.id) ?? null,
  }));
}

/** So that no mistake locks everyone out. */
export function refuseIfOwner({ kind, name }: AccountRow): void {
  if (kind === "user" && name === OWNER) {
    throw new HttpFailure(400, `${OWNER} is whoever can read the server's home, and is always an admin.`);
  }
}

export function createToken(db: Db, request: TokenRequest, by: Actor): Promise<TokenReply> {
  const { kind, name, label, scope = null, repositories = [], expires_in_seconds: seconds } = request;
  if (kind === "runner" && (scope ?? repositories.length > 0)) {
    throw new HttpFailure(400, "A runner has no role, so its token takes no scope and no repository.");
  }
  return db.$transaction(async (tx) => {
    const role = FIRST_ROLES[kind];
    const { row, added } = await openAccount(tx, request, role ? [{ repository: EVERY, role }] : [], actorOf(by));
    if (row.disabledAt) throw new HttpFailure(400, `${name} is disabled.\nNext: countersign admin user enable ${name}`);
    const terms = { label, scope, repositories, expiresAt: seconds === undefined ? null : inSeconds(seconds) };
    const { token, id, expiresAt } = await issueToken(tx, toPrincipal(row, []), terms, actorOf(by));
    const grants = narrow(Grant.array().parse(row.grants), terms);
    return { kind, name, token, id, expires_at: expiresAt?.toISOString() ?? null, added, grants };
  });
}

/** One of the server's own tokens: `current` if it still names that account, and a new one otherwise. */
export async function ensureToken({ db, ownTokens }: Services, account: Named, current?: string): Promise<string> {
  const known = current === undefined ? undefined : await authenticate(db, current);
  const kept = known?.kind === account.kind && known.name === account.name ? current : undefined;
  const token =
    kept ??
    (await db.$transaction(async (tx) => {
      const { row } = await openAccount(
        tx,
        account,
        account.kind === "user" ? [{ repository: EVERY, role: "admin" }] : [],
        null,
      );
      return (await issueToken(tx, toPrincipal(row, []), { label: "in a server's home" }, null)).token;
    }));
  ownTokens.add(sha256(token));
  return token;
}
