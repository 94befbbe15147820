import * as z from "zod";
import { listOf, Name, Prose, RepositoryPath, Version } from "./fields.js";
import { Gate, GateInput, MAX_GATES } from "./gate.js";
import { JsonSchema, Source } from "./kind.js";
import { Risk } from "./review.js";
import { Effort } from "./route.js";
import { Complexity, TaskClass } from "./routing.js";
import { Priority, RunsOn } from "./scheduling.js";

/** A task as its caller writes it, in a task file or a request. */
export const TaskInput = z.strictObject({
  version: Version,
  kind: Name.optional().describe("The kind of task. By default a change."),
  goal: Prose.describe("What to do."),
  schema: JsonSchema.optional().describe("The JSON Schema that its answer's `data` must fit."),
  from: Source.optional().describe(
    "The earlier task that it starts from: `ID`, or `ID:N` for one claim of its answer.",
  ),
  plan: Prose.optional().describe("How to do it. In Max, the reviewer checks this first."),
  allowed_paths: listOf(RepositoryPath, 1000)
    .refine((paths) => paths.length > 0, "must name a path; leave it out to allow the whole repository")
    .optional()
    .describe("The files, folders and globs that it may change. By default the whole repository."),
  acceptance_criteria: listOf(Prose, 256).default([]).describe("What must be true when it is done."),
  constraints: listOf(Prose, 256).default([]).describe("What the worker must keep to."),
  out_of_scope: listOf(Prose, 256).default([]).describe("What the worker must leave alone."),
  risks: listOf(Prose, 256).optional().describe("What could go wrong, for the worker and the reviewer."),
  risk: Risk.optional().describe("The least risk class. Policy can only raise it."),
  class: TaskClass.optional().describe("What sort of work it is, for routing. By default it is guessed from the goal."),
  complexity: Complexity.optional().describe("Moves the effort by one step. By default it follows the class."),
  effort: Effort.optional().describe("How hard the model thinks, in place of the route's effort."),
  private: z.boolean().optional().describe("Only providers that are cleared for private work may see it."),
  priority: Priority.optional().describe("Its place in the queue. By default `normal`."),
  runs_on: RunsOn.optional().describe("Only a runner with all of these labels takes it."),
  gates: listOf(GateInput, MAX_GATES).default([]).describe("Commands that must pass, besides the repository's."),
});
export type TaskInput = z.infer<typeof TaskInput>;

/** The task with nothing left to default, and with the repository's gates added. */
export const TaskSpec = z.object({
  goal: z.string(),
  plan: z.string().nullable(),
  allowed_paths: z.array(z.string()),
  acceptance_criteria: z.array(z.string()),
  constraints: z.array(z.string()),
  out_of_scope: z.array(z.string()),
  risks: z.array(z.string()).optional(),
  risk: Risk.optional(),
  gates: z.array(Gate),
});
export type TaskSpec = z.infer<typeof TaskSpec>;
