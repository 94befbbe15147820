import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, Failure, messageOf } from "../proto/status.js";
import type { Db } from "./prisma/database.js";
import type { Services } from "./services.js";

const PATIENCE_MS = 120_000;
const PAUSE_MS = 1000;

/** Says what is out, if `error` is none of the request's doing and will pass when an operator or a supervisor acts. */
export async function outageBehind(db: Db, error: unknown): Promise<string | undefined> {
  if (error instanceof Failure) return undefined;
  // Git and PostgreSQL report it only in words.
  if (codeOf(error) === "ENOSPC" || /No space left on device|Out of diskspace/i.test(messageOf(error))) {
    return "The server or its database is out of disk. Nothing is lost; try again when there is room.";
  }
  return db.$queryRaw`SELECT 1`.then(
    () => undefined,
    () => "The server cannot reach its database. Nothing is lost; try again when it is back.",
  );
}

/** Repeats `write`, which must be idempotent, while the database is away. It gets one more try if that is back already. */
export async function throughOutage({ db, stopping }: Services, write: () => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let unexplained = 0; ;) {
    try {
      await write();
      return;
    } catch (error) {
      if (error instanceof Failure || stopping.aborted || Date.now() > deadline) throw error;
      if (!(await outageBehind(db, error)) && ++unexplained > 1) throw error;
    }
    await sleep(PAUSE_MS);
  }
}
