import { lstatSync } from "node:fs";
import * as z from "zod";
import { documentText } from "../../proto/document-text.js";
import { parseBytes, type Source } from "../../proto/document.js";
import { Prose, RepositoryPath } from "../../proto/fields.js";
import { Command, MAX_GATES } from "../../proto/gate.js";
import { Failure } from "../../proto/status.js";

// Model Boss's files. They are read more strictly than ours, since their writers count on a slip being refused.

export function parseTheirs<T extends z.ZodType>({ path, name, bytes }: Source, schema: T): z.output<T> {
  if (path !== "-" && lstatSync(path).isSymbolicLink()) {
    throw new Failure(
      "needs_context",
      `${name} is a symbolic link, which a Model Boss file may not be.\nNext: name the file that it points to, or give - and send it on standard input`,
    );
  }
  if (documentText(name, bytes).trim() === "") throw new Failure("needs_context", `${name} is empty.`);
  return parseBytes(name, bytes, schema, { literal: true });
}

/** The top-level keys, which tell one kind of file from another. */
export function keysOf({ name, bytes }: Source): string[] {
  return Object.keys(parseBytes(name, bytes, z.unknown(), { literal: true }) as object);
}

const One = z.literal(1, { error: ({ input }) => (input === "1" ? "must be 1; take the quotes off" : undefined) });

const ExactFile = z.string().superRefine((path, context) => {
  const refuse = (why: string): void => {
    context.addIssue(`${JSON.stringify(path)} ${why}`);
  };
  if (path.split("/").some((name) => ["", ".", "..", ".git"].includes(name))) {
    refuse("must name one file from the repository's root, with no empty, ., .. or .git part");
  } else if (RepositoryPath.safeParse(path).data !== path.normalize("NFC")) {
    refuse("would be read as another path: it holds a backslash, starts with ! or ~/, or has a space at one end");
  }
});

const Gate = z.strictObject({
  argv: z.array(z.string()).pipe(Command as z.ZodType<string[], string[]>),
  cwd: RepositoryPath,
  timeout_seconds: z.number().positive("must be above 0").max(3600, "must be at most 3600"),
});

export const BossTask = z.strictObject({
  version: One,
  prompt: Prose,
  allowed_paths: z.array(ExactFile).min(1, "must name a file").max(1000, "may hold at most 1000 entries"),
  gates: z
    .array(Gate)
    .min(1, "must hold a gate")
    .max(MAX_GATES, `may hold at most ${String(MAX_GATES)} entries`),
});
export type BossTask = z.infer<typeof BossTask>;

const Sentences = z.array(Prose).max(256, "may hold at most 256 entries");
const ContextKeys = { version: One, goal: Prose, acceptance_criteria: Sentences.min(1, "must hold a criterion") };

export const PlanContext = z.strictObject({ ...ContextKeys, proposed_plan: Prose, risks: Sentences });
export const ReviewContext = z.strictObject({
  ...ContextKeys,
  approved_plan: Prose,
  main_loop_verdict: z.literal("approve"),
});

/** The message must not repeat the value, which may be a key. */
const Variable = z.string().regex(/^[A-Z][A-Z0-9_]*$/, "must be the name of a variable, in capitals");
const Tries = z.int().min(0).max(10);
export const Effort = z.enum(["low", "medium", "high", "xhigh", "max"]);

const BossRoute = z
  .strictObject({
    transport: z.enum(["host-subagent", "external-cli"]),
    band: z.enum(["authority", "balanced", "fast"]),
    roles: z.array(z.enum(["reviewer", "worker", "scout", "mechanic"])).min(1, "must name a role"),
    read_only: z.boolean(),
    model: Prose.nullish(),
    provider_family: Prose.nullish(),
    variant: Prose.nullish(),
    effort: Effort.nullish(),
    command: Gate.shape.argv.optional(),
    timeout_seconds: z.int().min(1, "must be at least 1").optional(),
    retry_policy: z.strictObject({ worker_attempts: Tries.optional(), review_revisions: Tries.optional() }).optional(),
    credential_env: z.array(z.strictObject({ child_name: Variable, source_name: Variable })).default([]),
    quota_weight: z.number().positive().optional(),
    aliases: z.array(Prose).default([]),
  })
  .superRefine(({ transport, command, roles, read_only }, context) => {
    const refuse = (key: string, message: string): void => {
      context.addIssue({ code: "custom", path: [key], message });
    };
    if (transport === "external-cli" && !command) refuse("command", "is required for external-cli");
    if (transport !== "external-cli" && command) refuse("command", "is only for external-cli");
    if (roles.includes("reviewer") && !read_only) refuse("read_only", "must be true for a reviewer");
  });
export type BossRoute = z.infer<typeof BossRoute>;

const RouteIds = z.array(z.string()).optional();

/** `.model-boss.json`, a user's file or a profile. */
export const BossConfig = z.strictObject({
  schema_version: One,
  mode: z.enum(["auto", "lite", "max"]).optional(),
  routes: z.record(z.string(), BossRoute).default({}),
  preferences: z
    .strictObject({ reviewers: RouteIds, workers: RouteIds, scouts: RouteIds, mechanics: RouteIds })
    .default({}),
  capabilities: z.record(z.string(), z.unknown()).default({}),
});
export type BossConfig = z.infer<typeof BossConfig>;
