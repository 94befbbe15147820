import { Grant, Role } from "../../proto/access.js";
import { OWNER, PrincipalName } from "../../proto/actor.js";
import { sha256 } from "../../proto/hash.js";
import { BY_SUBJECT, type OidcConfig } from "../../proto/oidc-config.js";
import { clip } from "../../proto/text.js";
import type { AccountRow } from "../auth/accounts.js";
import { toPrincipal, type Principal } from "../auth/principal.js";
import { appendToLedger, type Happening } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import type { Identity } from "./claims.js";
import { Refusal } from "./refusal.js";

// Which account a person from the provider gets, and with what roles.

const SOURCE = "oidc";
const SIGN_IN_LOCK = 0x6f696463;
const include = { grants: true } as const;

const subjectOf = ({ issuer, sub }: Identity): string => `${issuer} ${sub}`;
const describe = ({ name, sub }: Identity): string => `${name ?? "Someone"} (${BY_SUBJECT}${sub})`;

/** `toLowerCase` would also turn the Kelvin sign into a k. */
const fold = (name: string): string => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

export async function admit(db: Db, oidc: OidcConfig, identity: Identity): Promise<Principal> {
  const granted = grantsOf(oidc, identity.groups ?? []);
  const row = await db.$transaction(async (tx) => {
    await tx.$executeRaw`SELECT pg_advisory_xact_lock(${SIGN_IN_LOCK})`;
    const happenings: Happening[] = [];
    const own = await tx.principal.findUnique({ where: { subject: subjectOf(identity) }, include });
    const linked = await findLinked(tx, oidc, identity);
    const disabled = [own, linked].find((account) => account?.disabledAt);
    if (disabled) throw new Refusal("disabled", `The account ${disabled.name} is disabled.`);
    if (linked) await link(tx, identity, linked, own, happenings);
    const account = linked ?? own ?? (await add(tx, oidc, identity, granted, happenings));
    const grants = await replaceGrants(tx, account, granted, happenings);
    await appendToLedger(tx, null, happenings);
    return { ...account, grants };
  });
  // After the commit, so that the tokens of someone who has left every group lose their roles too.
  if (row.grants.length === 0) throw noRole(oidc, identity);
  return toPrincipal(row, row.grants);
}

/** The highest role on each repository, in the order of their names. */
function grantsOf(oidc: OidcConfig, groups: string[]): Grant[] {
  const given = Object.entries(oidc.groups).flatMap(([group, roles]) => (groups.includes(group) ? roles : []));
  const highest = new Map<string, Role>();
  for (const role of Role.options) {
    for (const each of given) if (each.role === role) for (const name of each.repositories) highest.set(name, role);
  }
  return [...highest].map(([repository, role]) => ({ repository, role })).sort(byRepository);
}

function byRepository(a: Grant, b: Grant): number {
  return a.repository < b.repository ? -1 : 1;
}

/** An account that `link` gives to this person, who does not hold it yet. A name can pass on, so it serves only once. */
async function findLinked(tx: Tx, oidc: OidcConfig, identity: Identity): Promise<AccountRow | null> {
  const links = Object.entries(oidc.link);
  const bySubject = links.find(([, value]) => value === BY_SUBJECT + identity.sub);
  const byName = links.find(([, value]) => !value.startsWith(BY_SUBJECT) && fold(value) === fold(identity.name ?? ""));
  const [name] = bySubject ?? byName ?? [];
  if (name === undefined) return null;
  const row = await tx.principal.findUnique({ where: { kind_name: { kind: "user", name } }, include });
  return row && (bySubject ? row.subject !== subjectOf(identity) : row.subject === null) ? row : null;
}

async function link(
  tx: Tx,
  identity: Identity,
  account: AccountRow,
  former: AccountRow | null,
  happenings: Happening[],
): Promise<void> {
  if (former) {
    await tx.principal.update({ where: { id: former.id }, data: { subject: null } });
    await replaceGrants(tx, former, [], happenings);
  }
  const subject = subjectOf(identity);
  await tx.principal.update({ where: { id: account.id }, data: { subject } });
  const user = { kind: "user", name: account.name };
  happenings.push({ type: "user_linked", data: { user, subject, former: former?.name } });
}

async function add(
  tx: Tx,
  oidc: OidcConfig,
  identity: Identity,
  granted: Grant[],
  happenings: Happening[],
): Promise<AccountRow> {
  const name = nameFor(oidc, identity);
  const holders = await tx.$queryRaw<unknown[]>`SELECT 1 FROM principal WHERE lower(name) = ${name}`;
  if (holders.length > 0 || name === OWNER) {
    const next = `If it is theirs, put this under oidc.link: ${name}: "${BY_SUBJECT}${identity.sub}"`;
    throw new Refusal(
      "name_taken",
      `${describe(identity)} has the name of another account. ${name === OWNER ? "" : next}`,
    );
  }
  if (granted.length === 0) throw noRole(oidc, identity);
  const subject = subjectOf(identity);
  happenings.push({ type: "user_added", data: { user: { kind: "user", name }, grants: [], subject } });
  return tx.principal.create({ data: { kind: "user", name, subject }, include });
}

function nameFor(oidc: OidcConfig, identity: Identity): string {
  if (identity.name === undefined) {
    const what = oidc.name_claim === "email" ? "verified email" : `claim ${oidc.name_claim}`;
    throw new Refusal("failed", `${describe(identity)} came with no ${what}. Check oidc.name_claim and oidc.scopes.`);
  }
  const name = fold(identity.name);
  if (PrincipalName.safeParse(name).success && /^\w/.test(name)) return name;
  // With a mark of its own, so that what is left cannot be a name that a rule gives to someone else.
  const plain = fold(name.normalize("NFKD").replace(/\p{M}/gu, "")).replace(/^\W+|[^\w.@-]+/g, "_");
  return `${plain.slice(0, 90)}-${sha256(subjectOf(identity)).slice(0, 8)}`;
}

/** Returns all that the account then holds, with what an admin gave it. */
async function replaceGrants(tx: Tx, account: AccountRow, grants: Grant[], happenings: Happening[]): Promise<Grant[]> {
  const from = (ours: boolean): Grant[] =>
    Grant.array().parse(account.grants.filter(({ source }) => (source === SOURCE) === ours));
  const before = from(true).sort(byRepository);
  if (JSON.stringify(before) !== JSON.stringify(grants)) {
    const own = { principalId: account.id, source: SOURCE };
    await tx.grant.deleteMany({ where: own });
    await tx.grant.createMany({ data: grants.map((grant) => ({ ...grant, ...own })) });
    happenings.push({ type: "roles_synced", data: { user: { kind: "user", name: account.name }, before, grants } });
  }
  return [...from(false), ...grants];
}

function noRole({ groups_claim: claim }: OidcConfig, identity: Identity): Refusal {
  const { groups, overflows } = identity;
  const cause = groups
    ? `oidc.groups has none of their groups: ${clip(JSON.stringify(groups), 1000)}`
    : overflows
      ? `they are in too many groups for the provider to send the claim ${claim}`
      : `the provider sent no claim ${claim}. Check oidc.groups_claim and oidc.scopes`;
  return new Refusal("no_role", `${describe(identity)} has no role: ${cause}.`);
}
