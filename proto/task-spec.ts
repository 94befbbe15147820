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
  /** By default a change. */
  kind: Name.optional(),
  goal: Prose,
  /** What its answer's `data` must fit. */
  schema: JsonSchema.optional(),
  /** The earlier task that it starts from. */
  from: Source.optional(),
  plan: Prose.optional(),
  allowed_paths: listOf(RepositoryPath, 1000)
    .refine((paths) => paths.length > 0, "must name a path; leave it out to allow the whole repository")
    .optional(),
  acceptance_criteria: listOf(Prose, 256).default([]),
  constraints: listOf(Prose, 256).default([]),
  out_of_scope: listOf(Prose, 256).default([]),
  risks: listOf(Prose, 256).optional(),
  /** The least risk class. Policy can only raise it. */
  risk: Risk.optional(),
  class: TaskClass.optional(),
  complexity: Complexity.optional(),
  effort: Effort.optional(),
  /** Only providers that are cleared for private work may see it. */
  private: z.boolean().optional(),
  priority: Priority.optional(),
  /** Only a runner with all of these labels takes it. */
  runs_on: RunsOn.optional(),
  gates: listOf(GateInput, MAX_GATES).default([]),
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
