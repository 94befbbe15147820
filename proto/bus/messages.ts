import * as z from "zod";
import { InvocationResult, LogBatch } from "../invocation.js";
import { RunnerLabels } from "../scheduling.js";

const Id = z.string().regex(/^[\w-]{1,100}$/);

/** How often a runner repeats its `hello`. */
export const CHECK_IN_SECONDS = 10;

const Label = z
  .string()
  .regex(/^[ -~]{1,255}$/)
  .optional()
  .catch(undefined);

/** Why a runner that is there claims nothing. */
export const Rest = z.enum(["draining", "low_disk", "no_engine"]);
export type Rest = z.infer<typeof Rest>;

/** An earlier release's runner does not send it, and its server ignores it. */
export const RunnerAbout = z.object({
  host: Label,
  release: Label,
  slots: z.int().min(1).max(65_536),
  platform: Label,
  labels: RunnerLabels.optional(),
  memory_mb: z
    .int()
    .min(0)
    .max(2 ** 31 - 1)
    .optional(),
  /** Its sandboxes' limits must fit in `memory_mb`. */
  memory_capped: z.boolean().optional(),
  rest: Rest.optional().catch("draining"),
});
export type RunnerAbout = z.infer<typeof RunnerAbout>;

/** A runner's requests. Each is safe to send twice. */
export const RunnerRequest = z.discriminatedUnion("type", [
  /** The runner is there, so whatever an earlier `boot` of it held is lost. */
  z.object({ type: z.literal("hello"), instance: Id, boot: Id, about: RunnerAbout.optional() }),
  /** The runner is stopping in good order, and hands back all that it holds. */
  z.object({ type: z.literal("goodbye"), instance: Id, boot: Id }),
  /** The runner picks the lease's id, so that a repeated claim returns the same invocation. */
  z.object({ type: z.literal("claim"), instance: Id, boot: Id, lease: Id }),
  z.object({ type: z.literal("heartbeat"), lease: Id }),
  z.object({ type: z.literal("log"), lease: Id, sequence: z.int().min(0), batch: LogBatch }),
  z.object({ type: z.literal("result"), lease: Id, result: InvocationResult }),
]);
export type RunnerRequest = z.infer<typeof RunnerRequest>;

export const RequestEnvelope = z.object({ version: z.literal(1), token: z.string(), request: RunnerRequest });
export type RequestEnvelope = z.infer<typeof RequestEnvelope>;

const Reply = z.object({ version: z.literal(1) });

export const RunnerReply = z.discriminatedUnion("type", [
  Reply.extend({
    type: z.literal("ok"),
    /** To a `hello`: how many sandboxes fit in the runner's memory. */
    slots: z.int().optional(),
    /** To a `claim`: another runner was offered the work, and this one may have it if it is still there by then. */
    again_ms: z.int().optional(),
  }),
  Reply.extend({ type: z.literal("claimed"), invocation: z.string(), lease_seconds: z.number() }),
  /** The lease is no longer this runner's. */
  Reply.extend({ type: z.literal("stale") }),
  Reply.extend({ type: z.literal("refused"), message: z.string() }),
  /** The control plane failed, perhaps briefly. */
  Reply.extend({ type: z.literal("retry") }),
]);
export type RunnerReply = z.infer<typeof RunnerReply>;

export const WorkNotice = z.object({ version: z.literal(1), invocation: z.string() });
export type WorkNotice = z.infer<typeof WorkNotice>;

/** Hints to look at the database sooner. Losing one costs only time. */
export const Signal = z.object({
  version: z.literal(1),
  type: z.enum(["task_changed", "revoked", "revised", "wanted"]),
  id: z.string(),
});
export type Signal = z.infer<typeof Signal>;
