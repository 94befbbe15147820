import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, posix, relative, resolve } from "node:path";
import type { Checkout } from "../git/checkout.js";
import { Name, Prose, RepositoryPath } from "../proto/fields.js";
import { GateInput } from "../proto/gate.js";
import { JsonSchema, Source } from "../proto/kind.js";
import type { Risk } from "../proto/review.js";
import { TaskClass } from "../proto/routing.js";
import { RunsOn } from "../proto/scheduling.js";
import { Failure } from "../proto/status.js";
import { TaskInput } from "../proto/task-spec.js";
import { parseFlag } from "./flags.js";

export interface TaskFlags extends Pick<TaskInput, "complexity" | "effort" | "private" | "priority"> {
  runsOn?: string[];
  kind?: string;
  from?: string;
  /** A file. */
  schema?: string;
  class?: string;
  task?: string;
  context?: string;
  allow?: string[];
  gate?: string[];
  plan?: string;
  risk?: Risk;
}

type Place = Pick<Checkout, "root" | "prefix">;

export interface GivenTask {
  input: TaskInput;
  /** The files that a Model Boss task allows, by their plain names. */
  exactFiles: string[];
}

/** Flags add to the task file. As in any shell command, their paths start from the current folder. */
export async function readTaskInput(goal: string | undefined, flags: TaskFlags, place: Place): Promise<GivenTask> {
  const hasFile = flags.task !== undefined || flags.context !== undefined;
  if (goal === undefined && !hasFile) {
    const command = `countersign run${flags.kind ? ` --kind ${flags.kind}` : ""}`;
    throw new Failure("needs_context", `Say what to do: ${command} "GOAL", or ${command} --task FILE`);
  }
  const typedGoal = goal === undefined ? undefined : parseFlag("The goal", Prose, goal);
  const { input: task, exactFiles }: GivenTask = hasFile
    ? await (await import("./model-boss/task-files.js")).readTaskFiles(flags, typedGoal)
    : { input: TaskInput.parse({ goal: typedGoal }), exactFiles: [] };
  return { input: await withFlags({ ...task, goal: typedGoal ?? task.goal }, flags, place), exactFiles };
}

export async function withFlags(task: TaskInput, flags: TaskFlags, { root, prefix }: Place): Promise<TaskInput> {
  const fromRoot = (path: string): string => {
    if (root && isAbsolute(path)) return insideRoot(path, root);
    return path.trim() === "" || path.startsWith("!") ? path : posix.join(prefix, path.replaceAll("\\", "/"));
  };
  const allowed = [
    ...(task.allowed_paths ?? []),
    ...(flags.allow ?? []).map((path) => parseFlag("--allow", RepositoryPath, fromRoot(path))),
  ];
  const gates = (flags.gate ?? []).map((argv) =>
    parseFlag("--gate", GateInput, { argv, cwd: prefix.slice(0, -1) || "." }),
  );
  return {
    ...task,
    kind: parseFlag("--kind", Name.optional(), flags.kind) ?? task.kind,
    from: parseFlag("--from", Source.optional(), flags.from) ?? task.from,
    schema: flags.schema === undefined ? task.schema : await readSchema(flags.schema),
    plan: parseFlag("--plan", Prose.optional(), flags.plan) ?? task.plan,
    risk: flags.risk ?? task.risk,
    class: parseFlag("--class", TaskClass.optional(), flags.class) ?? task.class,
    complexity: flags.complexity ?? task.complexity,
    effort: flags.effort ?? task.effort,
    private: flags.private ?? task.private,
    priority: flags.priority ?? task.priority,
    runs_on: flags.runsOn
      ? parseFlag("--runs-on", RunsOn, [...(task.runs_on ?? []), ...flags.runsOn.flatMap((typed) => typed.split(","))])
      : task.runs_on,
    allowed_paths: allowed.length > 0 ? allowed : undefined,
    gates: [...task.gates, ...gates],
  };
}

async function readSchema(path: string): Promise<JsonSchema> {
  const { parseBytes, readSource } = await import("../proto/document.js");
  const { name, bytes } = await readSource(path);
  const filled = JsonSchema.refine((schema) => Object.keys(schema).length > 0, "the schema is empty");
  return parseBytes(name, bytes, filled, { literal: true });
}

/** The shell's idea of the checkout's path may pass through a link. */
function insideRoot(path: string, root: string): string {
  for (let folder = resolve(path); ; folder = dirname(folder)) {
    if (existsSync(folder) && realpathSync(folder) === root) return relative(folder, path) || ".";
    if (folder === dirname(folder)) throw new Failure("needs_context", `--allow: "${path}" is outside the repository.`);
  }
}
