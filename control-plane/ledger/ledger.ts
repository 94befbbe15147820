import type * as z from "zod";
import type { LedgerCheck } from "../../proto/api.js";
import { parseJson } from "../../proto/json.js";
import { canonicalJson } from "../../proto/hash.js";
import { GENESIS_HASH, LedgerBody, ledgerHash, type LedgerEntry } from "../../proto/ledger.js";
import type { Db, Tx } from "../prisma/database.js";

export type Happening = Pick<LedgerBody, "type" | "data">;

const LEDGER_LOCK = 0x6c656467;
const PAGE = 1000;

/** Call late in a transaction: the lock that orders the chain is held until the commit. */
export async function appendToLedger(tx: Tx, task: string | null, happenings: Happening[]): Promise<void> {
  if (happenings.length === 0) return;
  // Every change waits for this lock, so a replica that stalls with it is cut off sooner, where there is a limit at all.
  await tx.$executeRaw`
    SELECT pg_advisory_xact_lock(${LEDGER_LOCK}),
           CASE WHEN current_setting('idle_in_transaction_session_timeout') <> '0'
                THEN set_config('idle_in_transaction_session_timeout', '10s', true) END`;
  const head = await readHead(tx);
  const at = new Date().toISOString();
  let previous = head.hash;
  const entries = happenings.map((happening, index) => {
    const body: LedgerBody = { version: 1, seq: head.seq + index + 1, previous, at, task, ...happening };
    previous = ledgerHash(body);
    return { document: canonicalJson(body), hash: previous };
  });
  // One statement for any number of entries, so that neither Prisma nor the database has to plan it again.
  await tx.$executeRaw`
    INSERT INTO ledger_entry (seq, task_id, document, hash)
    SELECT ${head.seq}::bigint + place, ${task}::text, document, hash
    FROM unnest(${entries.map(({ document }) => document)}::text[], ${entries.map(({ hash }) => hash)}::text[])
         WITH ORDINALITY AS entry (document, hash, place)`;
}

export async function readHead(tx: Tx): Promise<{ seq: number; hash: string }> {
  const [last] = await tx.$queryRaw<{ seq: bigint; hash: string }[]>`
    SELECT seq, hash FROM ledger_entry ORDER BY seq DESC LIMIT 1`;
  return { seq: Number(last?.seq ?? 0), hash: last?.hash ?? GENESIS_HASH };
}

export async function readLedger(db: Db, { after }: { after: number }): Promise<LedgerEntry[]> {
  const rows = await db.ledgerEntry.findMany({
    where: { seq: { gt: after } },
    orderBy: { seq: "asc" },
    take: PAGE,
  });
  return rows.map(toEntry);
}

export function toEntry({ document, hash }: { document: string; hash: string }): LedgerEntry {
  return { ...LedgerBody.parse(JSON.parse(document)), hash };
}

export async function checkLedger(db: Db): Promise<z.infer<typeof LedgerCheck>> {
  let entries = 0;
  let head = GENESIS_HASH;
  for (;;) {
    const rows = await db.ledgerEntry.findMany({
      where: { seq: { gt: entries } },
      orderBy: { seq: "asc" },
      take: PAGE,
    });
    if (rows.length === 0) return { entries, head, broken_at: null };
    for (const row of rows) {
      const body = LedgerBody.safeParse(parseJson(row.document)).data;
      const linked = body?.seq === entries + 1 && body.seq === Number(row.seq) && body.previous === head;
      if (!linked || body.task !== row.taskId || ledgerHash(body) !== row.hash) {
        return { entries, head, broken_at: entries + 1 };
      }
      entries += 1;
      head = row.hash;
    }
  }
}
