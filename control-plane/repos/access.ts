import * as z from "zod";
import { shortName } from "../../proto/access.js";
import type { Snapshot } from "../../proto/snapshot.js";
import type { Principal } from "../auth/principal.js";
import { holds, requireRole } from "../auth/roles.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import { admitRemoteSnapshot } from "../remotes/snapshots.js";
import type { Services } from "../services.js";

/** Knowing a tree's id must not give one caller another's files. */
export async function ownRepository(db: Db, principal: Principal, id: string): Promise<{ name: string }> {
  const repository =
    z.uuid().safeParse(id).success && (await db.repository.findFirst({ where: { id, ownerId: principal.id } }));
  if (!repository) throw new HttpFailure(404, `You have no repository ${id} on this server.`);
  requireRole(principal, "member", shortName(repository.name));
  return repository;
}

/** The snapshot that a task may start from, given the one that its caller sent, with its repository's name. */
export async function admitSnapshot(
  services: Services,
  principal: Principal,
  snapshot: Snapshot,
): Promise<{ name: string; snapshot: Snapshot }> {
  const { db } = services;
  const id = z.uuid().safeParse(snapshot.repository).data;
  const registered = id && (await db.repository.findFirst({ where: { id, remote: { isNot: null } } }));
  if (registered && holds(principal, "viewer", registered.name)) {
    requireRole(principal, "member", registered.name);
    return admitRemoteSnapshot(services, snapshot);
  }
  const { name } = await ownRepository(db, principal, snapshot.repository);
  return { name, snapshot: { ...snapshot, remote: undefined } };
}
