import { distinct } from "../../proto/distinct.js";
import { Grouping } from "../../proto/report.js";
import type { Db, Tx } from "../prisma/database.js";
import { Turns } from "../../proto/turns.js";
import { Facts, readFacts } from "./facts.js";
import { Tally, type Sign } from "./tally.js";

// Keeps a tally for each day and each row that a report can have. The ledger names the tasks that have changed, so
// nothing else need know of this. Each task's facts are kept too, to be taken away when they are replaced.

/** In place of a repository, for the tallies of all together. No repository's name has a slash. */
export const ALL_REPOSITORIES = "/";

const CURSOR = "reports";
/** Ledger entries in one transaction. */
const STEP = 10_000;

/** Whoever is waiting here holds no connection. */
const queues = new WeakMap<Db, Turns>();

/** Once it returns, the tallies hold all that had happened when it was called. */
export async function catchUp(db: Db, signal?: AbortSignal): Promise<void> {
  const [stand] = await db.$queryRaw<{ head: bigint; done: bigint; calling: boolean }[]>`
    SELECT coalesce((SELECT max(seq) FROM ledger_entry), 0) AS head,
           coalesce((SELECT seq FROM ledger_cursor WHERE name = ${CURSOR}), 0) AS done,
           (SELECT max(held_until) FROM model_call) IS NOT NULL AS calling`;
  if (!stand || (stand.done >= stand.head && !stand.calling)) return;
  const head = Number(stand.head);
  const turns = queues.get(db) ?? new Turns();
  queues.set(db, turns);
  for (let done = -1; done < head && !signal?.aborted;) {
    done = await turns.take(() => db.$transaction((tx) => advance(tx, head)));
  }
}

/** Returns how far the ledger has been read. Replicas take turns, by the lock on the cursor's row. */
async function advance(tx: Tx, head: number): Promise<number> {
  // PostgreSQL would take longer to compile a statement than to run it.
  await tx.$executeRaw`SET LOCAL jit = off`;
  const [cursor] = await tx.$queryRaw<{ seq: bigint }[]>`
    INSERT INTO ledger_cursor (name, seq) VALUES (${CURSOR}, 0)
    ON CONFLICT (name) DO UPDATE SET seq = ledger_cursor.seq RETURNING seq`;
  const after = Number(cursor?.seq ?? 0);
  const last = Math.max(after, Math.min(head, after + STEP));
  // A call is in the ledger only once it has ended, and counts at its reservation until then.
  const changed = await tx.$queryRaw<{ id: string }[]>`
    SELECT task_id AS id FROM ledger_entry WHERE seq > ${after} AND seq <= ${last} AND task_id IS NOT NULL
    UNION SELECT task_id FROM model_call WHERE held_until IS NOT NULL`;
  const ids = changed.map(({ id }) => id);
  if (ids.length > 0) await recount(tx, ids);
  await tx.ledgerCursor.updateMany({ where: { name: CURSOR }, data: { seq: last } });
  return last;
}

async function recount(tx: Tx, ids: string[]): Promise<void> {
  const read = await readFacts(tx, ids);
  const stored = await tx.$queryRaw<{ id: string; document: string }[]>`
    SELECT task_id AS id, document FROM report_facts WHERE task_id = ANY(${[...read.keys()]}::text[])`;
  const earlier = new Map(stored.map(({ id, document }) => [id, document]));
  const fresh = [...read]
    .map(([id, facts]) => ({ id, facts, document: JSON.stringify(facts) }))
    .filter(({ id, document }) => document !== earlier.get(id));
  if (fresh.length === 0) return;

  const changes: Changes = new Map();
  for (const { id, facts } of fresh) {
    const old = earlier.get(id);
    if (old !== undefined) noteChanges(changes, Facts.parse(JSON.parse(old)), -1);
    noteChanges(changes, facts, 1);
  }
  await applyChanges(tx, changes);
  await tx.$executeRaw`
    INSERT INTO report_facts (task_id, document)
    SELECT * FROM unnest(${fresh.map(({ id }) => id)}::text[], ${fresh.map(({ document }) => document)}::text[])
    ON CONFLICT (task_id) DO UPDATE SET document = excluded.document`;
}

type Change = (tally: Tally) => void;
/** By a tally's grouping, repository, day and name, with NULs between. */
type Changes = Map<string, Change[]>;

function noteChanges(changes: Changes, { user, repository, calls, patch }: Facts, sign: Sign): void {
  for (const by of Grouping.options) {
    const nameOf = (day: string, { route, model }: { route: string; model: string }): string =>
      ({ route, model, user, repository, day })[by];
    const note = (day: string, name: string, change: Change): void => {
      for (const scope of [repository, ALL_REPOSITORIES]) {
        const key = `${by}\0${scope}\0${day}\0${name}`;
        if (!changes.get(key)?.push(change)) changes.set(key, [change]);
      }
    };
    for (const call of calls) {
      const { day, billed_to, worked_for } = call;
      note(day, nameOf(day, billed_to), (tally) => {
        tally.addBill(call, sign);
      });
      if (!worked_for) continue;
      note(day, nameOf(day, worked_for), (tally) => {
        tally.addWork(call, sign);
      });
    }
    if (!patch) continue;
    const names = patch.turns.map((turn) => nameOf(patch.day, turn));
    for (const name of distinct(names)) {
      note(patch.day, name, (tally) => {
        tally.addPatch(patch, { first: name === names[0], last: name === names.at(-1) }, sign);
      });
    }
  }
}

async function applyChanges(tx: Tx, changes: Changes): Promise<void> {
  const keys = [...changes.keys()].map((key) => key.split("\0"));
  const [by, repository, day, name] = [0, 1, 2, 3].map((column) => keys.map((key) => key[column]));
  const stored = await tx.$queryRaw<{ document: string | null }[]>`
    SELECT (SELECT document FROM report_tally t
            WHERE (t.grouped_by, t.repository, t.day, t.name) = (k.grouped_by, k.repository, k.day, k.name))
    FROM unnest(${by}::text[], ${repository}::text[], ${day}::text[], ${name}::text[])
      WITH ORDINALITY AS k(grouped_by, repository, day, name, place)
    ORDER BY place`;
  const documents = [...changes.values()].map((own, index) => {
    const tally = new Tally();
    const document = stored[index]?.document;
    if (document) tally.merge(document);
    for (const change of own) change(tally);
    return JSON.stringify(tally);
  });
  await tx.$executeRaw`
    INSERT INTO report_tally (grouped_by, repository, day, name, document)
    SELECT * FROM unnest(${by}::text[], ${repository}::text[], ${day}::text[], ${name}::text[], ${documents}::text[])
    ON CONFLICT (grouped_by, repository, day, name) DO UPDATE SET document = excluded.document`;
}
