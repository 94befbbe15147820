import * as z from "zod";
import { Prose, seconds } from "./fields.js";

// What `GET /v1/runners`, `/v1/queue` and `/v1/providers` say.

const Time = z.iso.datetime();

/** An invocation that waits or runs. Only those of repositories that the caller may see are listed. */
export const Job = z.object({
  invocation: z.string(),
  task: z.string(),
  kind: z.string(),
  goal: z.string(),
  repository: z.string(),
  user: z.string(),
  route: z.string().nullable(),
  priority: z.string().default("normal"),
  /** When it was queued, or claimed if it runs. */
  since: Time,
  /** Why a queued one cannot start yet, if that is more than a lack of slots. */
  reason: z.string().nullable(),
});
export type Job = z.infer<typeof Job>;

export const RunnerView = z.object({
  name: z.string(),
  /** `online`, `draining`, `drained`, `low_disk`, `no_engine`, `offline`, `revoked`, or `unknown` for an idle one of an earlier release. Later releases may add more. */
  state: z.string(),
  /** It is to claim nothing, even if it is now offline. */
  drained: z.boolean(),
  /** How many run under its name. Their hosts, releases and platforms are joined with commas, and their slots and memory are added up. */
  processes: z.int(),
  host: z.string().nullable(),
  release: z.string().nullable(),
  platform: z.string().nullable().default(null),
  labels: z.array(z.string()).default([]),
  memory_mb: z.int().nullable().default(null),
  /** Null until it has said. */
  slots: z.int().nullable(),
  busy: z.int(),
  jobs: z.array(Job),
  last_seen_at: Time.nullable(),
});
export type RunnerView = z.infer<typeof RunnerView>;
export const RunnerList = z.object({ runners: z.array(RunnerView) });

/** The counts are of the whole server. `jobs` has the first of those that are queued, by priority and then age. */
export const Queue = z.object({ queued: z.int(), running: z.int(), jobs: z.array(Job) });
export type Queue = z.infer<typeof Queue>;

export const MOST_JOBS = 10_000;

export const QueueQuery = z.object({
  user: Prose.max(200).optional(),
  repository: Prose.max(255).optional(),
  limit: z.coerce.number().int().min(1).max(MOST_JOBS).default(200),
});
export type QueueQuery = z.infer<typeof QueueQuery>;

export const QueueCancellation = z.strictObject({ tasks: z.array(Prose.max(100)).min(1).max(MOST_JOBS) });
/** A task that has left the queue since it was listed is `spared`. */
export const QueueCancelled = z.object({ cancelled: z.array(z.string()), spared: z.array(z.string()) });
export type QueueCancelled = z.infer<typeof QueueCancelled>;

export const ProviderView = z.object({
  name: z.string(),
  protocol: z.string(),
  /** `ok`, `idle`, `failing`, `paused` or `no_key`. Later releases may add more. */
  state: z.string(),
  /** Why it is in that state. */
  message: z.string(),
  /** Null if it is not paused, or is until it is resumed. */
  paused_until: Time.nullable(),
  routes: z.array(z.string()),
  in_flight: z.int(),
  /** Of the last hour. */
  calls: z.int(),
  failures: z.int(),
  median_seconds: z.number().nullable(),
});
export type ProviderView = z.infer<typeof ProviderView>;
export const ProviderList = z.object({ providers: z.array(ProviderView) });

export const PauseSeconds = seconds(366 * 86_400);
export const PauseReason = Prose.max(300);
/** With no `seconds`, it lasts until the provider is resumed. */
export const PauseRequest = z.strictObject({ seconds: PauseSeconds.optional(), reason: PauseReason.optional() });
export type PauseRequest = z.infer<typeof PauseRequest>;
