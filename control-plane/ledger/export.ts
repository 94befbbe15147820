import type { LedgerEntry } from "../../proto/ledger.js";
import { EXPORTED, type ExportRecord, type LedgerFilter } from "../../proto/search.js";
import { inertJson } from "../../proto/text.js";
import { actorOf, type Principal } from "../auth/principal.js";
import { repositoriesOf, tasksOf } from "../auth/roles.js";
import type { Db } from "../prisma/database.js";
import { findRow } from "../tasks/lookup.js";
import { appendToLedger, readHead, toEntry } from "./ledger.js";
import { searchLedger } from "./search.js";

const PAGE = 1000;

/** JSON Lines. The export is recorded first, and that entry is its last line, so a file that was cut short shows it. */
export async function exportLedger(db: Db, caller: Principal, asked: LedgerFilter): Promise<AsyncGenerator<string>> {
  const task = asked.task === undefined ? undefined : (await findRow(db, asked.task, tasksOf(caller))).id;
  const filter = { ...asked, task };
  const whole = !repositoriesOf(caller) && Object.values(filter).every((value) => value === undefined);
  const record = await db.$transaction(async (tx) => {
    const data = { filter, whole, by: actorOf(caller) } satisfies ExportRecord & { by: unknown };
    await appendToLedger(tx, null, [{ type: EXPORTED, data }]);
    return toEntry(await tx.ledgerEntry.findUniqueOrThrow({ where: { seq: (await readHead(tx)).seq } }));
  });
  return linesBefore(db, caller, filter, record);
}

async function* linesBefore(
  db: Db,
  caller: Principal,
  filter: LedgerFilter,
  record: LedgerEntry,
): AsyncGenerator<string> {
  for (let after = 0; ;) {
    const page = await searchLedger(db, caller, { ...filter, order: "oldest", after, before: record.seq, limit: PAGE });
    const last = page.at(-1);
    if (!last) break;
    yield page.map(lineOf).join("");
    after = last.seq;
  }
  yield lineOf(record);
}

function lineOf(entry: LedgerEntry): string {
  return `${inertJson(entry)}\n`;
}
