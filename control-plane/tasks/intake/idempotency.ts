import type { SubmitRequest } from "../../../proto/api.js";
import { canonicalJson, sha256 } from "../../../proto/hash.js";
import type { Snapshot } from "../../../proto/snapshot.js";
import type { Principal } from "../../auth/principal.js";
import { HttpFailure } from "../../errors.js";
import type { Db } from "../../prisma/database.js";
import { findSeenTask } from "../lookup.js";

/** The columns by which a repeated submission finds its task. */
export interface Keyed {
  submission: string;
  requestHash: string;
}

/** A key belongs to its account. */
export function keyed({ id }: Principal, key: string, request: SubmitRequest): Keyed {
  const tasks = request.batch?.tasks.map(anywhere);
  const asked = { ...anywhere(request), batch: request.batch && { ...request.batch, tasks } };
  return { submission: sha256(canonicalJson([id, key])), requestHash: sha256(canonicalJson(asked)) };
}

/** A job that is run again has the same files in another checkout. */
function anywhere<T extends { snapshot?: Snapshot }>(part: T): T {
  return part.snapshot ? { ...part, snapshot: { ...part.snapshot, repository: "" } } : part;
}

export async function findRepeated(db: Db, principal: Principal, keys: Keyed): Promise<string | undefined> {
  const { submission, requestHash } = keys;
  const row = await db.task.findUnique({ where: { submission }, select: { id: true, requestHash: true } });
  if (!row) return undefined;
  // This token may be narrower than the one that started it.
  const { id } = await findSeenTask(db, principal, row.id);
  if (row.requestHash === requestHash) return id;
  throw new HttpFailure(
    422,
    `That idempotency key started task ${id}, with another request or other files.\nNext: countersign show ${id}, or use a new key`,
  );
}
