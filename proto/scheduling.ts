import * as z from "zod";
import { listOf, seconds } from "./fields.js";

// When and where a task runs.

export const PRIORITIES = ["low", "normal", "high"] as const;
export const Priority = z.enum(PRIORITIES);
export type Priority = z.infer<typeof Priority>;

/** A runner's own word, or its platform. */
const Label = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^\w[\w./=-]{0,62}$/, "a label is one word, such as gpu or linux/arm64; write several as [a, b]");

export const RunsOn = listOf(Label, 8);
export const RunnerLabels = listOf(Label, 64);

export const Placement = z.object({ priority: Priority, runs_on: z.array(z.string()) });
export type Placement = z.infer<typeof Placement>;

export const ANYWHERE: Placement = { priority: "normal", runs_on: [] };

/** A child needs all that its parent does. Undefined where nothing is asked. */
export function placementOf(asked: Partial<Placement>, parent: Placement = ANYWHERE): Placement | undefined {
  const priority = asked.priority ?? parent.priority;
  const runs_on = [...new Set([...parent.runs_on, ...(asked.runs_on ?? [])])].sort();
  return priority === "normal" && runs_on.length === 0 ? undefined : { priority, runs_on };
}

export const IDEMPOTENCY_HEADER = "idempotency-key";
export const IdempotencyKey = z
  .string()
  .trim()
  .regex(/^[ -~]{1,255}$/, "must be 1 to 255 printable ASCII characters");

export const FleetConfig = z.strictObject({
  lease_seconds: seconds(3600)
    .default(30)
    .describe("How long a runner, or a server that holds a review, may be silent before its work is queued again."),
  max_queued: z.int().min(1).default(50_000).describe("With this many tasks waiting, a new one is refused."),
  max_queued_per_user: z
    .int()
    .min(1)
    .default(20_000)
    .describe("With this many of a user's tasks waiting, their next is refused."),
});
