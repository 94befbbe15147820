import * as z from "zod";
import { listOf, Prose } from "./fields.js";
import { TaskClass } from "./routing.js";

export const CHANGE = "change";

/** As base64 they must fit a request, and Gemini takes 20 MB. */
export const MAX_ATTACHED_BYTES = 14 * 2 ** 20;

export const JsonSchema = z.record(z.string(), z.unknown(), "expected a JSON Schema, which is keys with values");
export type JsonSchema = z.infer<typeof JsonSchema>;

/** What an answer's claims must be, beyond true to the snapshot. */
export const Check = z.enum(["some", "cited", "quoted", "rated"]);
export type Check = z.infer<typeof Check>;

export const KindConfig = z
  .strictObject({
    description: Prose.max(200).optional().describe("What it is for, as lists of kinds show it."),
    prompt: Prose.max(100_000).describe("What its worker is told."),
    output: z
      .enum(["answer", "text", "delta"])
      .default("answer")
      .describe("`answer` has claims, `text` is plain words, and `delta` is a change."),
    tools: z
      .enum(["all", "files", "none"])
      .default("all")
      .describe("`files` takes away the shell. `none` is one call, with no container."),
    environment: z
      .boolean()
      .default(false)
      .describe("Whether its sandbox has the repository's dependencies and services. A change's always has."),
    class: TaskClass.optional().describe("Its class, for routing."),
    schema: JsonSchema.optional().describe("The JSON Schema that its answer's `data` must fit."),
    checks: listOf(Check, Check.options.length)
      .default([])
      .describe("What its answer's claims must be, beyond true to the snapshot."),
    independent: z
      .boolean()
      .default(false)
      .describe("It prefers another model family than the one whose work it is given."),
    gives: z
      .enum(["recon", "findings", "verdict"])
      .default("recon")
      .describe("What its answer is to a change that starts from it."),
  })
  .refine(({ output, tools }) => output !== "delta" || tools !== "none", "a change needs tools")
  .refine(
    ({ output, schema, checks }) => output === "answer" || (!schema && checks.length === 0),
    "schema and checks are only for output: answer",
  );
export type KindConfig = z.infer<typeof KindConfig>;

/** A kind as a task stores it, so that a later edit of the configuration does not change a running task. */
export const Kind = z.object({
  name: z.string(),
  prompt: z.string(),
  output: z.enum(["answer", "text", "delta"]),
  tools: z.enum(["all", "files", "none"]),
  environment: z.boolean(),
  class: TaskClass.optional(),
  schema: JsonSchema.optional(),
  checks: z.array(Check),
  independent: z.boolean(),
  gives: z.enum(["recon", "findings", "verdict"]),
});
export type Kind = z.infer<typeof Kind>;

export function wantsAnswer({ kind }: { kind?: Pick<Kind, "output"> }): boolean {
  return kind !== undefined && kind.output !== "delta";
}

/** What a worker is given to work from, besides the task's own words. */
export const Material = z.object({ title: z.string(), text: z.string() });
export type Material = z.infer<typeof Material>;

/** A task's id, and after a colon the number of one claim of its answer. */
export const Source = z
  .string()
  .trim()
  .regex(/^\w{1,64}(:[1-9]\d{0,8})?$/, "expected a task's id, or ID:N for one claim of its answer");

export const KindList = z.object({
  kinds: z.array(z.object({ name: z.string(), description: z.string().nullable(), output: z.string() })),
});
