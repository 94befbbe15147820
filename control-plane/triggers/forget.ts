import { nextSlot } from "../../proto/trigger-cron.js";
import { readLedger } from "../ledger/ledger.js";
import type { Services } from "../services.js";
import { CURSOR } from "./webhooks/queue.js";

// While a change of configuration rolls out, one replica lacks a schedule or a webhook that another has. So none takes
// its own file as proof that something was removed: it waits until that thing's work has been left undone.

const UNTENDED_MS = 5 * 60_000;

export function isUntended(dueAt: Date): boolean {
  return Date.now() - dueAt.getTime() > UNTENDED_MS;
}

/** One that is added again later then owes nothing for the past. */
export async function forgetUntended({ db, config }: Pick<Services, "db" | "config">): Promise<void> {
  for (const row of await db.schedule.findMany({ where: { name: { notIn: Object.keys(config.schedules) } } })) {
    const [, cron = "", time_zone = ""] = /^(.*) (\S+)$/s.exec(row.rhythm) ?? [];
    if (isUntended(nextSlot({ cron, time_zone }, row.through))) {
      await db.schedule.deleteMany({ where: { name: row.name } });
    }
  }
  const own = Object.keys(config.webhooks).map((name) => CURSOR + name);
  for (const cursor of await db.ledgerCursor.findMany({ where: { name: { startsWith: CURSOR, notIn: own } } })) {
    const [unread] = await readLedger(db, { after: Number(cursor.seq) });
    if (unread && isUntended(new Date(unread.at))) await db.ledgerCursor.deleteMany({ where: cursor });
  }
}
