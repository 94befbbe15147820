import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { parseJson, repeatsKey } from "../../proto/json.js";
import { GENESIS_HASH, LedgerEntry, ledgerHash } from "../../proto/ledger.js";
import { EXPORTED, ExportRecord } from "../../proto/search.js";
import { Failure, messageOf } from "../../proto/status.js";

// Recomputes the chain in an exported ledger. Nothing here reaches a server.

export interface ExportCheck {
  entries: number;
  head: string;
  broken_at: null;
  /** False if a filter or the exporter's roles left entries out. Nothing then shows that no more were removed. */
  whole: boolean;
}

const Line = LedgerEntry.strict();

/** `visit` is given each entry that has passed. */
export async function checkExport(file: string, visit?: (entry: LedgerEntry) => void): Promise<ExportCheck> {
  const name = file === "-" ? "standard input" : file;
  const next = "Next: export it again, and compare the two";
  const broken = (seq: number, why: string): Failure =>
    new Failure("approval_stale", `The chain in ${name} breaks at entry ${String(seq)}: ${why}.\n${next}`, {
      broken_at: seq,
    });
  let entries = 0;
  let last: LedgerEntry | undefined;
  let firstMissing: number | undefined;
  for await (const line of linesOf(file, name)) {
    const value = parseJson(line);
    const entry = value === undefined || repeatsKey(line, value) ? undefined : Line.safeParse(value).data;
    const expected = (last?.seq ?? 0) + 1;
    if (!entry && !last) break;
    if (!entry) throw broken(expected, "the line in its place is no entry");
    const { hash, ...body } = entry;
    if (ledgerHash(body) !== hash) throw broken(entry.seq, "it was changed");
    if (entry.seq < expected) throw broken(entry.seq, "it is repeated or out of order");
    if (entry.seq > expected) firstMissing ??= expected;
    else if (entry.previous !== (last?.hash ?? GENESIS_HASH)) throw broken(entry.seq, "it follows another entry");
    visit?.(entry);
    entries += 1;
    last = entry;
  }
  if (!last) {
    throw new Failure(
      "needs_context",
      `${name} is no export of a ledger.\nNext: countersign admin ledger export --output FILE`,
    );
  }
  const record = last.type === EXPORTED ? ExportRecord.safeParse(last.data).data : undefined;
  if (!record) throw broken(last.seq + 1, "the file ends before the record of its export");
  if (record.whole && firstMissing !== undefined) throw broken(firstMissing, "it was removed");
  return { entries, head: last.hash, broken_at: null, whole: firstMissing === undefined };
}

async function* linesOf(file: string, name: string): AsyncGenerator<string> {
  const input = file === "-" ? process.stdin : createReadStream(file);
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) {
      // Trimming also drops the byte order mark that an editor may have added.
      if (line.trim() !== "") yield line.trim();
    }
  } catch (error) {
    throw new Failure("needs_context", `Cannot read ${name}: ${messageOf(error)}.\nNext: give --file an export`);
  } finally {
    input.destroy();
  }
}
