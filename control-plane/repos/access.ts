import * as z from "zod";
import type { Snapshot } from "../../proto/snapshot.js";
import type { Principal } from "../auth/tokens.js";
import { HttpFailure } from "../errors.js";
import type { Db } from "../prisma/database.js";
import { admitRemoteSnapshot } from "../remotes/snapshots.js";
import type { Services } from "../services.js";

/** Knowing a tree's id must not give one caller another's files. */
export async function ownRepository(db: Db, principal: Principal, id: string): Promise<{ name: string }> {
  const repository =
    z.uuid().safeParse(id).success && (await db.repository.findFirst({ where: { id, ownerId: principal.id } }));
  if (!repository) throw new HttpFailure(404, `You have no repository ${id} on this server.`);
  return repository;
}

/** The snapshot that a task may start from, given the one that its caller sent, with its repository's name. */
export async function admitSnapshot(
  services: Services,
  principal: Principal,
  snapshot: Snapshot,
): Promise<{ name: string; snapshot: Snapshot }> {
  const { db } = services;
  const registered =
    z.uuid().safeParse(snapshot.repository).success && (await db.remote.count({ where: { id: snapshot.repository } }));
  if (registered) return admitRemoteSnapshot(services, snapshot);
  const { name } = await ownRepository(db, principal, snapshot.repository);
  return { name, snapshot: { ...snapshot, remote: undefined } };
}
