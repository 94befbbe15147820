import type { Tx } from "../prisma/database.js";
import { Prisma } from "../prisma/generated/client.js";
import type { Api, Services } from "../services.js";

// How each replica learns that what it keeps in memory has changed: a signal says so at once, and a count makes sure.

export type Subject = "budgets" | "config";

const LOOK_MS = 2000;

export function revisionSql(subject: Subject): Prisma.Sql {
  return Prisma.sql`coalesce((SELECT number FROM revision WHERE subject = ${subject}), 0)`;
}

export async function revisionOf(tx: Tx, subject: Subject): Promise<number> {
  const [row] = await tx.$queryRaw<{ number: number }[]>`SELECT ${revisionSql(subject)} AS number`;
  return row?.number ?? 0;
}

/** Returns the new count. Other changes to the subject wait until the transaction ends; signal `revised` then. */
export async function revise(tx: Tx, subject: Subject): Promise<number> {
  const [row] = await tx.$queryRaw<{ number: number }[]>`
    INSERT INTO revision (subject, number, changed_at) VALUES (${subject}, 1, now())
    ON CONFLICT (subject) DO UPDATE SET number = revision.number + 1, changed_at = now() RETURNING number`;
  return row?.number ?? 0;
}

/** Calls `follow` with the count before the server listens, and then often, one call at a time, until it closes. */
export function keepFollowing(
  api: Api,
  { db, bus, log }: Services,
  subject: Subject,
  follow: (revision: number) => Promise<void>,
): void {
  const look = async (): Promise<void> => follow(await revisionOf(db, subject));
  let looking = Promise.resolve();
  let stop: (() => void) | undefined;
  api.addHook("onReady", look);
  api.addHook("onListen", (done) => {
    let waiting = false;
    const lookSoon = (): void => {
      if (waiting) return;
      waiting = true;
      looking = looking
        .then(() => {
          waiting = false;
          return look();
        })
        .catch((error: unknown) => {
          log.warn({ err: error }, `a look for changes to the ${subject} failed`);
        });
    };
    const timer = setInterval(lookSoon, LOOK_MS);
    const unsubscribe = bus.onSignal("revised", subject, lookSoon);
    stop = () => {
      clearInterval(timer);
      unsubscribe();
    };
    done();
  });
  api.addHook("onClose", async () => {
    stop?.();
    await looking;
  });
}
