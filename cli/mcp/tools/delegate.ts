import * as z from "zod";
import { DryRun } from "../../../proto/api.js";
import { TaskBudget } from "../../../proto/budget.js";
import { BUILT_IN_KINDS } from "../../../proto/built-in-kinds.js";
import { Mode, Risk } from "../../../proto/review.js";
import { describeReason } from "../../../proto/routing.js";
import { submitTask } from "../../../proto/submit-task.js";
import { TaskInput } from "../../../proto/task-spec.js";
import { Staffing } from "../../../proto/tree.js";
import { formatUsd } from "../../../proto/usage.js";
import { parseFlag } from "../../flags.js";
import { tell } from "../../output.js";
import { fromCheckout, fromRemote, requestOf, type Starter } from "../../start.js";
import { readTaskInput } from "../../task-input.js";
import { Budget, Schema, tool, WaitSeconds } from "../tool.js";
import { describeSettled } from "../watch.js";
import { asData, inToolTerms, lines } from "../wording.js";

const Texts = z.array(z.string()).optional();
const KINDS = Object.keys(BUILT_IN_KINDS).filter((kind) => kind !== "ask");

export const delegate = tool({
  description:
    "Start a task on a snapshot of the checkout, in a sandbox. The worker sees only what you write here, so make every decision first. A change must pass its gates, and nothing is written until you approve and apply it. Other kinds only read, and give a checked answer. Several can run at once.",
  annotations: { readOnlyHint: false, destructiveHint: false, openWorldHint: true },
  needsModel: true,
  input: {
    goal: z.string(),
    kind: z
      .string()
      .optional()
      .describe(`change (the default), ${KINDS.join(", ")}, or a team's own`),
    plan: z.string().optional().describe("How it is to be done"),
    allowed_paths: Texts.describe("Files, folders or globs that may change, or where to look. Default: all"),
    gates: Texts.describe("Commands that must pass, besides the repository's own"),
    acceptance_criteria: Texts,
    constraints: Texts,
    out_of_scope: Texts,
    from: z.string().optional().describe("An earlier task to start from: ID, or ID:N for one claim"),
    diff: z.string().optional().describe("For a review: the branch to compare with; HEAD for uncommitted changes"),
    schema: Schema,
    repo: z.string().optional().describe("A registered repository, in place of the checkout"),
    ref: z.string().optional().describe("The commit or branch to start from"),
    worker: z.string().optional().describe("A route's name. Default: chosen by rule"),
    lead: z.string().optional().describe("A route that plans, dispatches and approves in your place"),
    attempts: z.number().optional().describe("Write it this many times, and keep the best"),
    mode: Mode.optional().describe("max adds an independent reviewer"),
    reviewer: z.string().optional().describe("The reviewer's route"),
    risk: Risk.optional(),
    private: z.boolean().optional().describe("Use only providers cleared for private work"),
    budget_usd: Budget,
    dry_run: z.boolean().optional().describe("Only give the route and an estimate"),
    wait_seconds: WaitSeconds,
  },
  async run(given, call) {
    const { goal, kind, plan, from, risk, repo, worker, lead, reviewer, mode } = given;
    const attempts = parseFlag("attempts", Staffing.attempts, given.attempts);
    const budget = parseFlag("budget_usd", TaskBudget.optional(), given.budget_usd);
    const starter: Starter = {
      connect: () => call.connect({ current: true }),
      async read(place) {
        const flags = { kind, plan, from, risk, private: given.private, allow: given.allowed_paths, gate: given.gates };
        const task = await readTaskInput(goal, flags, place);
        for (const list of ["acceptance_criteria", "constraints", "out_of_scope"] as const) {
          task.input[list] = parseFlag(list, TaskInput.shape[list], given[list]);
        }
        return { ...task, input: { ...task.input, schema: given.schema } };
      },
    };
    const start = await (repo === undefined
      ? fromCheckout(await call.folder("name one as `repo`"), starter, given)
      : fromRemote(repo, starter, given));
    const request = requestOf(start, { worker, lead, attempts, reviewer, mode, budget });
    if (given.dry_run) return describeDryRun(await start.client.post("/dry-run", request, DryRun));
    // A caller that has left would never learn of the task.
    call.signal.throwIfAborted();
    const task = await submitTask(start.client, request);
    for (const note of task.notes) tell(note);
    return describeSettled(call, task, given.wait_seconds);
  },
});

function describeDryRun({ worker, mode, mode_reason, reviewer, routing, estimate, notes }: DryRun): string {
  const price = estimate.usd === null ? "cost unknown" : `about ${formatUsd(estimate.usd)}`;
  return lines(
    `Nothing was started. It would go to ${worker?.route ?? "no worker"}${reviewer ? `, reviewer ${reviewer.route}` : ""}, ${price}.`,
    asData(inToolTerms(lines(`${mode}: ${mode_reason}`, ...routing.reasons.map(describeReason), ...notes))),
    "Next: delegate without dry_run",
  );
}
