import type { Actor } from "../../proto/actor.js";
import type { Amount, RetentionConfig } from "../../proto/retention.js";
import { appendToLedger } from "../ledger/ledger.js";
import type { Services } from "../services.js";
import type { Chore, Pass } from "./chore.js";
import { caches, orphans } from "./files.js";
import { findNeeded, type Needed } from "./needed.js";
import { deliveries, logs, manifests, scheduleRuns, sessions } from "./rows.js";
import { snapshots } from "./snapshots.js";

/** Held by a clean-up, and by a backup, whose packs must stay until it has read them. */
export const UPKEEP_LOCK = "upkeep";

export interface Order {
  now: Date;
  /** In seconds. It stands in for every setting. */
  olderThan?: number;
}

const CHORES: Record<keyof RetentionConfig | "orphans", Chore> = {
  logs,
  manifests,
  snapshots,
  webhook_deliveries: deliveries,
  schedule_runs: scheduleRuns,
  sessions,
  caches,
  orphans,
};

/** What `clean` would remove. */
export async function planClean(services: Services, order: Order): Promise<Amount[]> {
  const found = new Map<string, Amount>();
  await run(services, order, true, found);
  return [...found.values()];
}

/** The caller holds the upkeep lock. Each batch commits by itself, so one that is cut short has done no harm. */
export async function clean(services: Services, order: Order, by: Actor | null): Promise<Amount[]> {
  const removed = new Map<string, Amount>();
  try {
    await run(services, order, false, removed);
    return [...removed.values()];
  } finally {
    const data = { removed: [...removed.values()], older_than_seconds: order.olderThan, by };
    if (removed.size > 0) await services.db.$transaction((tx) => appendToLedger(tx, null, [{ type: "cleaned", data }]));
  }
}

async function run(
  services: Services,
  { now, olderThan }: Order,
  dry: boolean,
  sums: Map<string, Amount>,
): Promise<void> {
  const settings = services.config.retention;
  let needed: Promise<Needed> | undefined;
  for (const [kind, chore] of Object.entries(CHORES)) {
    const seconds = kind === "orphans" ? 0 : (olderThan ?? settings[kind as keyof RetentionConfig]);
    if (seconds === null) continue;
    const pass: Pass = {
      ...services,
      dry,
      before: new Date(now.getTime() - seconds * 1000),
      needed: () => (needed ??= findNeeded(services.db)),
    };
    for await (const { count, bytes } of chore(pass)) {
      const sum = sums.get(kind) ?? { kind, count: 0, bytes: 0 };
      if (count > 0) sums.set(kind, { kind, count: sum.count + count, bytes: sum.bytes + bytes });
      services.stopping.throwIfAborted();
    }
  }
}
