import { join, quote, split } from "shlex";
import * as z from "zod";
import { listOf, RepositoryPath, seconds, Variables } from "./fields.js";
import { spelt, TEXT, FLAG } from "./spellings.js";

export const MAX_GATES = 16;

export const Gate = z
  .object({
    argv: z.array(z.string()).min(1),
    cwd: z.string(),
    timeout_seconds: z.number(),
    env: z.record(z.string(), z.string()).optional(),
    /** Present for a hidden gate: the paths that only hidden gates see. */
    hidden: z.array(z.string()).optional(),
    /** Where it writes JUnit reports, or false to ignore any. Without it, they are looked for. */
    junit: z.union([z.string(), z.literal(false)]).optional(),
  })
  .meta({ id: "Gate" });
export type Gate = z.infer<typeof Gate>;

export function isHidden({ hidden }: Gate): boolean {
  return hidden !== undefined;
}

const SHELL_SYNTAX = /[|&;<>()$`*?[{~#\n]/;
const SHELL_START = /^(\w+=|(cd|export|exit|set|source|if|for|while|command|!|\.)(\s|$))/;

/** A plain command becomes its words. One that needs a shell, such as `a && b`, gets one. */
export function toArgv(command: string): string[] {
  const unquoted = command.replace(/'[^']*'|"[^"$`\\]*"/g, "");
  return SHELL_SYNTAX.test(unquoted) || SHELL_START.test(command) ? ["sh", "-c", command] : split(command);
}

/** A no-break space from a web page, or a quoted text, in which one is left alone. */
const PASTED_SPACE = /'[^']*'|"[^"]*"|\u00a0/g;

const MAX_COMMAND_LENGTH = 100_000;

const Word = z
  .string()
  .max(MAX_COMMAND_LENGTH)
  .refine((word) => !word.includes("\0"), "must not hold a NUL character");

export const Command = spelt(
  [TEXT, FLAG],
  (value, context) => {
    if (typeof value !== "string" && typeof value !== "boolean") return value;
    // It is refused as one word. Splitting it could take quadratic time.
    if (String(value).length > MAX_COMMAND_LENGTH) return [value];
    try {
      return toArgv(
        String(value)
          .trim()
          .replace(PASTED_SPACE, (text) => (text.length === 1 ? " " : text)),
      );
    } catch {
      context.addIssue(`a quote is not closed in: ${String(value)}`);
      return z.NEVER;
    }
  },
  z.array(Word).refine((argv) => Boolean(argv[0]), "must name a program"),
);

const HiddenPaths = spelt(
  [FLAG],
  (value) => (value === true ? [] : value === false ? undefined : value),
  listOf(
    RepositoryPath.refine((path) => path !== ".", "the whole repository cannot be hidden"),
    100,
  ).optional(),
);

const Reports = spelt(
  [FLAG],
  (value) => (value === true ? undefined : value),
  z
    .union([z.literal(false), z.string()], "expected a path, a glob or false")
    .optional()
    .transform((value, context) => {
      if (typeof value !== "string") return value;
      const { data, error } = RepositoryPath.safeParse(value);
      for (const { message } of error?.issues ?? []) context.addIssue(message);
      return data;
    }),
);

/** A gate as people write it: a command line, an argument list, or the full form. */
export const GateInput = spelt(
  [Command],
  (value) => (typeof value === "object" && !Array.isArray(value) ? value : { argv: value }),
  z.strictObject({
    argv: Command.describe("A command line, or a list of words."),
    cwd: RepositoryPath.default(".").describe("Where it runs, from the repository's root."),
    timeout_seconds: seconds(4 * 3600)
      .default(600)
      .describe("How long it may run."),
    env: Variables.optional().describe("Variables to add."),
    hidden: HiddenPaths.optional().describe(
      "`true` to keep it from the worker, or the paths that only hidden gates see.",
    ),
    junit: Reports.optional().describe(
      "The file, folder or glob of its JUnit reports, or `false`. By default they are looked for.",
    ),
  }),
);

function shellCommand(argv: string[]): string | undefined {
  return argv.length === 3 && argv[0] === "sh" && argv[1] === "-c" ? argv[2] : undefined;
}

/** The program that the image must have for this gate to pass, where that can be told without running it. */
export function requiredProgram({ argv, env }: Gate): string | undefined {
  if (env?.PATH !== undefined) return undefined;
  const command = shellCommand(argv);
  const firstWord = /^(?:(?!PATH=)\w+=[\w.,:/-]* +)*([\w.+/-]+) +[^( ]/;
  const program =
    command === undefined ? argv[0] : /\|\||[;\n]/.test(command) ? undefined : firstWord.exec(command)?.[1];
  // One inside the repository may be the very thing that the worker is to write.
  return program?.includes("/") && !program.startsWith("/") ? undefined : program;
}

export function describeGate({ argv, cwd, env = {} }: Pick<Gate, "argv" | "cwd" | "env">): string {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${quote(value)}`);
  const command = [...variables, shellCommand(argv) ?? join(argv)].join(" ");
  return cwd === "." ? command : `${command} (in ${cwd})`;
}

/** For those who may not learn what a hidden gate runs. */
export function describeOpenly(gate: Gate): string {
  return isHidden(gate) ? "a hidden gate" : describeGate(gate);
}

export const GateOutcome = z.enum(["passed", "failed", "timeout", "out_of_memory", "missing", "changed_files"]);

export const GateRecord = Gate.extend({
  outcome: GateOutcome,
  exit_code: z.int().nullable(),
  duration_ms: z.int(),
  /** The head and tail of what the gate printed. */
  output: z.string(),
  /** What was missing, which tracked files were changed, or what is amiss with its JUnit reports. */
  detail: z.string().nullable(),
  /** For a red gate: how it ends on the untouched snapshot. */
  on_snapshot: GateOutcome.optional(),
}).meta({ id: "GateRecord" });
export type GateRecord = z.infer<typeof GateRecord>;

/** A sentence, or nothing if the gate has not been tried there. */
export function describeOnSnapshot({ on_snapshot }: GateRecord): string {
  if (on_snapshot === undefined) return "";
  return on_snapshot === "passed"
    ? " It passes on the untouched snapshot."
    : " It is red on the untouched snapshot too.";
}

export const WHOLE_COMMANDS = "a list holds whole commands";

/** `[npm, test]` reads as two commands, and the first of them does nothing by itself. */
export function isCutShort({ argv }: { argv: string[] }): boolean {
  return argv.length === 1 && /^(npm|pip3?|uv|cargo|go)$/.test(String(argv[0]));
}

export function describeGateOutcome(record: GateRecord): string {
  switch (record.outcome) {
    case "passed":
      return record.detail === null ? "passed" : `passed, but ${record.detail}`;
    case "failed":
      if (record.detail !== null) return `failed: ${record.detail}`;
      return `failed with exit code ${String(record.exit_code)}${isCutShort(record) ? ` (${WHOLE_COMMANDS}, as in [npm test])` : ""}`;
    case "timeout":
      return `ran past its timeout_seconds of ${String(record.timeout_seconds)}`;
    case "out_of_memory":
      return "ran out of memory (the limit is sandbox.memory_mb)";
    case "missing":
      return `failed: ${String(record.detail)}`;
    case "changed_files":
      return `changed tracked files: ${String(record.detail)}`;
  }
}
