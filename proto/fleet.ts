import * as z from "zod";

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
  /** When it was queued, or claimed if it runs. */
  since: Time,
  /** Why a queued one cannot start yet, if that is more than a lack of slots. */
  reason: z.string().nullable(),
});
export type Job = z.infer<typeof Job>;

export const RunnerView = z.object({
  name: z.string(),
  /** `online`, `draining`, `drained`, `offline` or `revoked`. Later releases may add more. */
  state: z.string(),
  host: z.string().nullable(),
  release: z.string().nullable(),
  /** Null until it has said. */
  slots: z.int().nullable(),
  busy: z.int(),
  jobs: z.array(Job),
  last_seen_at: Time.nullable(),
});
export type RunnerView = z.infer<typeof RunnerView>;
export const RunnerList = z.object({ runners: z.array(RunnerView) });

/** The counts are of the whole server. `jobs` has the first of those that are queued, in order. */
export const Queue = z.object({ queued: z.int(), running: z.int(), jobs: z.array(Job) });
export type Queue = z.infer<typeof Queue>;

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
