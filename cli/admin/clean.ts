import { CleanReply, OlderThan, RetentionView, type Amount } from "../../proto/retention.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { ok, type Options, type Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { formatBytes, formatPeriod } from "../render/units.js";
import { confirm, type Confirming } from "../terminal/confirm.js";

/** What each kind's count is of, where its name does not say. */
const COUNTED: Record<string, string> = {
  logs: "tasks",
  manifests: "tasks",
  snapshots: "repositories",
  caches: "repositories",
  ledger: "entries",
};

const KEPT = "Tasks, their diffs, receipts, spend and the ledger stay, as does all of a task that is active or waits.";

function cellsOf({ kind, count, bytes }: Amount): string[] {
  return [kind, count.toLocaleString("en-US"), COUNTED[kind] ?? "", formatBytes(bytes)];
}

const HEADING = ["WHAT", "COUNT", "OF", "SIZE"];

export async function retention(options: Options): Promise<Report> {
  const { settings, stored } = await (await connect(options)).get("/retention", RetentionView);
  const keptFor = (seconds: number | null | undefined): string =>
    seconds === undefined ? "always" : seconds === null ? "forever" : formatPeriod(seconds);
  const rows = stored.map((amount) => [...cellsOf(amount), keptFor(settings[amount.kind])]);
  return {
    document: { version: 1, status: "ok", settings, stored },
    text: `${renderTable([[...HEADING, "KEPT"], ...rows])}\nAll but "always" can be set under retention in the server's configuration.`,
  };
}

export async function clean(options: Confirming & { olderThan?: string; dryRun?: boolean }): Promise<Report> {
  const older_than_seconds = parseFlag("--older-than", OlderThan.optional(), options.olderThan);
  const client = await connect(options);
  const plan = await client.post("/clean", { dry_run: true, older_than_seconds }, CleanReply);
  if (plan.items.length === 0) {
    const hint = older_than_seconds === undefined ? "\nNext: countersign admin retention, or add --older-than 90d" : "";
    return ok(`Nothing is old enough to remove.${hint}`, { ...plan, dry_run: options.dryRun ?? false });
  }
  const list = (verb: string, items: Amount[]): string =>
    `${verb} ${formatBytes(items.reduce((sum, { bytes }) => sum + bytes, 0))}:\n${renderTable([HEADING, ...items.map(cellsOf)])}`;
  if (options.dryRun) return ok(`${list("This would remove", plan.items)}\n${KEPT}`, plan);
  await confirm(`${list("This removes, for good,", plan.items)}\n${KEPT}`, options, { items: plan.items });
  const done = await client.post("/clean", { dry_run: false, older_than_seconds, as_of: plan.as_of }, CleanReply);
  return ok(list("Removed", done.items), done);
}
