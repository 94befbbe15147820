import * as z from "zod";
import { seconds } from "./fields.js";

const DAY = 86_400;

export const Age = seconds(36_500 * DAY);

/** In seconds, or null for ever. A number with no unit is refused: whoever writes 90 means days. */
const Period = z.preprocess((value, context) => {
  if (/^[\d.\s]+$/.test(String(value))) context.addIssue(`needs a unit, such as ${String(value).trim()}d`);
  return value === "forever" ? null : value;
}, Age.nullable());

export const OlderThan = Period.pipe(z.number("expected a duration, such as 90d"));

export const RetentionConfig = z.strictObject({
  logs: Period.prefault("forever").describe("The logs of ended tasks."),
  manifests: Period.prefault("forever").describe("What the sandboxes of ended tasks were told."),
  snapshots: Period.prefault("forever").describe("The snapshots of a repository that nobody uses."),
  webhook_deliveries: Period.prefault("forever").describe("Deliveries that succeeded or were given up."),
  schedule_runs: Period.prefault("forever").describe("Finished and missed runs."),
  sessions: Period.prefault("30d").describe("Browser sessions and tickets, after they expired or were revoked."),
  caches: Period.prefault("30d").describe("A replica's unused bare repositories."),
});
export type RetentionConfig = z.infer<typeof RetentionConfig>;

/** Later releases may add kinds. */
export const Amount = z.object({ kind: z.string(), count: z.int(), bytes: z.int() });
export type Amount = z.infer<typeof Amount>;

export const RetentionView = z.object({
  /** In seconds, or null for ever. */
  settings: z.record(z.string(), z.number().nullable()),
  stored: z.array(Amount),
});

export const CleanRequest = z.strictObject({
  dry_run: z.boolean(),
  /** In place of every setting. */
  older_than_seconds: z
    .number()
    .positive()
    .max(36_500 * DAY)
    .optional(),
  /** From a dry run's reply, so that no more goes than it counted. */
  as_of: z.iso.datetime().optional(),
});

export const CleanReply = z.object({ dry_run: z.boolean(), as_of: z.iso.datetime(), items: z.array(Amount) });
