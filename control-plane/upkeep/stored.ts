import type { Amount } from "../../proto/retention.js";
import { packsFolder } from "../repos/blobs.js";
import type { Services } from "../services.js";
import { sizeOf } from "./files.js";
import { REMOVAL_NOTE, REMOVED_MANIFEST } from "./rows.js";

/** Counted as a clean-up counts, and in bytes before the database compresses them. */
export async function measureStore({ db, home, repositories }: Services): Promise<Amount[]> {
  const rows = await db.$queryRaw<{ kind: string; count: bigint; bytes: bigint | null }[]>`
    WITH blobs AS (
      SELECT sha256 IN (SELECT pack FROM delta) AS sealed, sum(octet_length(bytes)) AS bytes FROM blob_chunk GROUP BY 1)
    SELECT 'tasks' AS kind, count(*), sum(octet_length(document) + octet_length(instructions)) AS bytes FROM task
    UNION ALL SELECT 'deltas', count(*), sum(octet_length(document)) + coalesce((SELECT bytes FROM blobs WHERE sealed), 0) FROM delta
    UNION ALL SELECT 'receipts', count(*), sum(octet_length(envelope)) FROM receipt
    UNION ALL SELECT 'ledger', count(*), sum(octet_length(document)) FROM ledger_entry
    UNION ALL SELECT 'model_calls', count(*), sum(pg_column_size(model_call)) FROM model_call
    UNION ALL SELECT 'logs', count(DISTINCT task_id), sum(octet_length(document)) FROM log_batch WHERE sequence <> ${REMOVAL_NOTE}
    UNION ALL SELECT 'manifests', count(DISTINCT task_id), sum(octet_length(manifest)) FROM invocation WHERE manifest <> ${REMOVED_MANIFEST}
    UNION ALL SELECT 'snapshots', count(DISTINCT repository_id), (SELECT bytes FROM blobs WHERE NOT sealed) FROM tree
    UNION ALL SELECT 'webhook_deliveries', count(*), sum(octet_length(it::text)) FROM webhook_delivery it
    UNION ALL SELECT 'schedule_runs', count(*), sum(octet_length(it::text)) FROM schedule_run it
    UNION ALL SELECT 'sessions', count(*), sum(octet_length(it::text)) FROM token it WHERE use <> 'api'`;
  const onDisk = repositories.snapshotStore === "disk" ? await sizeOf(packsFolder(home)) : 0;
  const caches = { kind: "caches", count: 0, bytes: 0 };
  for (const id of repositories.cache.list()) {
    caches.count += 1;
    caches.bytes += await sizeOf(repositories.cache.pathOf(id));
  }
  const stored = rows.map(({ kind, count, bytes }) => ({
    kind,
    count: Number(count),
    bytes: Number(bytes ?? 0) + (kind === "snapshots" ? onDisk : 0),
  }));
  return [...stored, caches];
}
