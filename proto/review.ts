import * as z from "zod";
import { PrincipalName } from "./actor.js";
import { AUDIT_CHECKS, Severity } from "./delta.js";
import { listOf, RepositoryPath } from "./fields.js";
import { Sha256 } from "./hash.js";

export const Mode = z.enum(["lite", "max"]);
export type Mode = z.infer<typeof Mode>;

/** Lowest first. */
export const Risk = z.enum(["low", "medium", "high"]);
export type Risk = z.infer<typeof Risk>;

const Paths = listOf(RepositoryPath, 1000).refine((paths) => paths.length > 0, "must name a path");

/** At the top level, they make a rule for every task. */
const QuorumKeys = {
  approvers: z
    .int("must be a number of people, such as 2; to name them, use sign_off")
    .min(1)
    .max(100)
    .optional()
    .describe("How many different people must approve."),
  self_approval: z
    .boolean()
    .optional()
    .describe("With `false`, the approval of whoever started the task does not count."),
};

/** What a rule under `review` has, and one under `rules` may have. */
export const RuleKeys = {
  paths: Paths.optional().describe("Holds for a task on these paths."),
  risk: Risk.optional().describe("Holds at this risk class and above."),
  mode: z.literal("max").optional().describe("Asks for Max."),
  other_vendor: z
    .boolean()
    .optional()
    .describe("Asks for Max, with a reviewer of another family than the lead and every worker."),
  sign_off: listOf(PrincipalName, 100)
    .refine((names) => names.length > 0, "must name a person")
    .optional()
    .describe("Any one of these people must approve."),
  ...QuorumKeys,
};

export function asksForReview(rule: Omit<ReviewRule, "source">): boolean {
  return [rule.mode, rule.other_vendor, rule.sign_off, rule.approvers, rule.self_approval === false].some(Boolean);
}

const RuleInput = z
  .strictObject(RuleKeys)
  .refine(asksForReview, "a rule needs mode, other_vendor, sign_off, approvers or self_approval: false");

/** The keys with which a server or a repository asks for review. */
export const ReviewKeys = {
  mode: z.enum(["auto", "max"]).optional().describe("With `max`, every task has an independent reviewer."),
  risk: z
    .strictObject({
      medium: Paths.optional().describe("The paths of medium risk."),
      high: Paths.optional().describe("The paths of high risk."),
    })
    .optional()
    .describe("The paths that raise a task's risk class."),
  ...QuorumKeys,
  review: listOf(RuleInput, 100)
    .optional()
    .describe("Rules for the least review. Each holds for a task that meets all of its conditions."),
  audit: z
    .strictObject(
      Object.fromEntries(
        ["all", ...AUDIT_CHECKS].map((check) => [
          check,
          Severity.optional().describe(
            check === "all" ? "For each check that is not named." : `For the check \`${check}\`.`,
          ),
        ]),
      ),
    )
    .optional()
    .describe("Whether each check of the audit refuses a change or flags it."),
};
export type ReviewKeys = z.infer<z.ZodObject<typeof ReviewKeys>>;

const Strings = z.array(z.string());

/** It holds for a task that meets all of its conditions: `paths` and `risk`. */
export const ReviewRule = z.object({
  /** The file that it came from. */
  source: z.string(),
  paths: Strings.optional(),
  risk: Risk.optional(),
  mode: z.literal("max").optional(),
  other_vendor: z.boolean().optional(),
  /** Any one of these people. */
  sign_off: Strings.optional(),
  /** That many different people. */
  approvers: z.int().optional(),
  self_approval: z.boolean().optional(),
});
export type ReviewRule = z.infer<typeof ReviewRule>;

/** What the server and the repository ask for together. Each key is absent when neither uses it. */
export const ReviewPolicy = z.object({
  risk: z.object({ medium: Strings, high: Strings }).optional(),
  review: z.array(ReviewRule).optional(),
  /** The audit's checks that refuse. The others flag. */
  refuse: Strings.optional(),
});
export type ReviewPolicy = z.infer<typeof ReviewPolicy>;

/** A reviewer's route as a task stores it. Both checkpoints use it. Its limits are left out, so that they can be raised. */
export const Reviewer = z.object({
  route: z.string(),
  provider: z.string(),
  model: z.string(),
  effort: z.string().optional(),
});
export type Reviewer = z.infer<typeof Reviewer>;

export const Checkpoint = z.enum(["plan", "final"]);
export type Checkpoint = z.infer<typeof Checkpoint>;

/** The control plane says what a review is of. The reviewer is never asked to. */
export const ReviewOrder = z.object({ id: z.string(), checkpoint: Checkpoint, binding: Sha256 });
export type ReviewOrder = z.infer<typeof ReviewOrder>;

export const Review = ReviewOrder.extend({
  /** Null when there was no valid verdict from an independent model. `message` then says why. */
  decision: z.enum(["approve", "revise"]).nullable(),
  message: z.string(),
  requested_changes: Strings,
  /** Observed by the gateway. */
  fingerprint: z.string().nullable(),
  at: z.iso.datetime(),
}).meta({ id: "Review" });
export type Review = z.infer<typeof Review>;
