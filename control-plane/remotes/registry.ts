import { randomUUID } from "node:crypto";
import { RemoteName, type AddRemoteRequest, type Credential, type RemoteView } from "../../proto/remote.js";
import { codeOf, Failure } from "../../proto/status.js";
import { clip, listSome } from "../../proto/text.js";
import { actorOf, toPrincipal, type Principal } from "../auth/principal.js";
import { holds, requireRole } from "../auth/roles.js";
import { HttpFailure } from "../errors.js";
import { openForge } from "../forges/open.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Db, Tx } from "../prisma/database.js";
import type { Prisma } from "../prisma/generated/client.js";
import type { Services } from "../services.js";
import { isHttp, locate, type Location } from "./hosts.js";
import { Link } from "./link.js";
import { KEY_VARIABLE } from "./vault.js";

/** A registered repository, ready to be reached. Its id is also that of its packs. */
export interface Remote {
  id: string;
  name: string;
  link: Link;
}

const include = { addedBy: true } as const;
type Row = Prisma.RemoteGetPayload<{ include: typeof include }>;

export async function openRemote(services: Services, which: { name: string } | { id: string }): Promise<Remote> {
  const { id, name, url, credential: sealed } = await findRow(services.db, which);
  const credential = sealed === null ? undefined : services.vault.open(sealed, url);
  if (sealed !== null && !credential) {
    throw new Failure(
      "needs_context",
      `This server's key does not open the stored token of ${name}.\nNext: give every replica the same ${KEY_VARIABLE}, or ${replaceToken(name)}`,
    );
  }
  return { id, name, link: linkTo(services, locate(services, url), credential, replaceToken(name)) };
}

export async function listRemotes(services: Services): Promise<RemoteView[]> {
  const rows = await services.db.remote.findMany({ where: { name: { not: null } }, include, orderBy: { name: "asc" } });
  return rows.map((row) => toView(services, row));
}

/** Stores nothing until the remote has answered. Adding the same URL again changes at most its token. */
export async function addRemote(services: Services, by: Principal, request: AddRemoteRequest): Promise<RemoteView> {
  const { db, vault } = services;
  const { credential } = request;
  const location = locate(services, request.url);
  const url = location.address;
  const earlier = await db.remote.findUnique({ where: { url }, include });
  if (earlier?.name) {
    if ((request.name ?? earlier.name) !== earlier.name) {
      const message = `${url} is already registered as ${earlier.name}.\nNext: use that name, or countersign repo remove ${earlier.name}`;
      throw new Failure("needs_context", message);
    }
    return credential ? setCredential(services, by, earlier.name, credential) : toView(services, earlier);
  }
  const name = request.name ?? RemoteName.safeParse(location.project.replace(/\/$/, "").split("/").at(-1)).data;
  if (name === undefined) throw new Failure("needs_context", `${url} needs a name.\nNext: add --name NAME`);
  await probe(services, location, credential);

  const id = earlier?.id ?? randomUUID();
  const data = {
    name,
    credential: credential ? vault.seal(credential, url) : null,
    addedById: by.id,
    addedAt: new Date(),
  };
  return record(services, "repository_added", by, async (tx) => {
    await tx.repository.upsert({ where: { id }, create: { id, key: url, name }, update: { name } });
    return tx.remote.upsert({ where: { id }, create: { id, url, ...data }, update: data, include });
  }).catch((error: unknown) => {
    if (codeOf(error) !== "P2002") throw error;
    throw new Failure("needs_context", `A repository named ${name} is already registered.\nNext: add --name NAME`);
  });
}

/** A token that does not work leaves the stored one in place. */
export async function setCredential(
  services: Services,
  by: Principal,
  name: string,
  credential: Credential,
): Promise<RemoteView> {
  const { id, url } = await findOwnRow(services.db, by, name);
  await probe(services, locate(services, url), credential);
  const data = { credential: services.vault.seal(credential, url) };
  return record(services, "repository_token_set", by, (tx) => tx.remote.update({ where: { id }, data, include }));
}

/** Forgets the token. Tasks and their packs stay. */
export async function removeRemote(services: Services, by: Principal, name: string): Promise<RemoteView> {
  const { id } = await findOwnRow(services.db, by, name);
  const view = await record(services, "repository_removed", by, async (tx) => ({
    ...(await tx.remote.update({ where: { id }, data: { name: null, credential: null }, include })),
    name,
  }));
  services.mirrors.remove(id);
  return view;
}

async function probe(services: Services, location: Location, credential: Credential | undefined): Promise<void> {
  if (credential && !isHttp(location.url)) {
    throw new Failure(
      "needs_context",
      `A token is sent only over http or https, and ${location.address} is neither.\nNext: repeat the command without one`,
    );
  }
  const remedy = "repeat the command with a token that can read and write it, in --token-env VARIABLE";
  const link = linkTo(services, location, credential, remedy);
  await services.mirrors.list(link);
  // Git may serve a public repository whatever the token.
  if (credential) await openForge(link, services.stopping)?.check();
}

function linkTo(services: Services, location: Location, credential: Credential | undefined, remedy: string): Link {
  const account = "give the account that runs the server access to it";
  return new Link(services.outbound, location, credential, isHttp(location.url) ? remedy : account);
}

function replaceToken(name: string): string {
  return `countersign repo token ${name} --token-env VARIABLE`;
}

function record(services: Services, type: string, by: Principal, write: (tx: Tx) => Promise<Row>): Promise<RemoteView> {
  return services.db.$transaction(async (tx) => {
    const view = toView(services, await write(tx));
    await appendToLedger(tx, null, [{ type, data: { name: view.name, url: view.url, by: actorOf(by) } }]);
    return view;
  });
}

/** One that the caller may not see is not registered. */
export function findSeenRemote(db: Db, caller: Principal, name: string): Promise<Row & { name: string }> {
  return findRow(db, { name }, (each) => holds(caller, "viewer", each));
}

async function findRow(
  db: Db,
  where: { name: string } | { id: string },
  isSeen: (name: string) => boolean = () => true,
): Promise<Row & { name: string }> {
  const asked = "name" in where ? where.name : where.id;
  const row = isSeen(asked) && !asked.includes("\0") ? await db.remote.findUnique({ where, include }) : null;
  if (row?.name) return { ...row, name: row.name };
  if (row) throw new HttpFailure(404, `${row.url} is no longer registered.\nNext: countersign repo add ${row.url}`);
  const names = (await db.remote.findMany({ select: { name: true } }))
    .flatMap(({ name }) => name ?? [])
    .filter(isSeen)
    .sort();
  const known = names.length > 0 ? ` There are: ${listSome(names)}.` : "";
  throw new HttpFailure(
    404,
    `No repository is registered as ${clip(asked, 100)}.${known}\nNext: countersign repo add URL`,
  );
}

async function findOwnRow(db: Db, by: Principal, name: string): Promise<Row> {
  const row = await findRow(db, { name });
  requireRole(by, row.addedById === by.id ? "approver" : "admin", name);
  return row;
}

function toView(services: Services, { name, url, credential, addedBy, addedAt }: Row): RemoteView {
  let kind: RemoteView["kind"] = null;
  try {
    kind = locate(services, url).host.kind;
  } catch {
    // It is still listed, so that it can be removed.
  }
  const added = { added_by: actorOf(toPrincipal(addedBy, [])), added_at: addedAt.toISOString() };
  return { name: name ?? "", url, kind, has_token: credential !== null, ...added };
}
