import { Option, type Command } from "commander";
import { BUILT_IN_KINDS, MAX_MEMBERS } from "../proto/built-in-kinds.js";
import { collect, dollars, integer } from "./flag-values.js";
import type { Add } from "./program.js";

// The commands that start a task.

const start = (): Promise<typeof import("./commands/run.js")> => import("./commands/run.js");
const kinds = (): Promise<typeof import("./commands/kinds.js")> => import("./commands/kinds.js");
const decide = (): Promise<typeof import("./commands/decide.js")> => import("./commands/decide.js");

const SEPARATE = "approve and deliver each task by itself, in place of one combined change";

export function addTaskCommands(add: Add): void {
  const run = add(
    "run [goal]",
    "start a task on this checkout or a registered repository, and follow it",
    async () => (await start()).run,
  )
    .option("--kind <kind>", "what it gives; countersign kinds lists them (default: change)")
    .option("--scout", "first have a scout find the files that the change needs")
    .option(
      "--each <glob>",
      "repeat it for each file, or with a slash at the end each folder, as {path}; repeatable",
      collect,
    )
    .option("--each-repo <names>", "repeat it for each of these registered repositories, or with '*' for all", collect)
    .option("--separate", SEPARATE);
  for (const take of [takeChange, takeWorker, takeTeam, takeMaterial, takeQuestion, takeAny]) take(run);

  const batch = add(
    "batch <file>",
    "start a file of tasks, which may depend on each other",
    async () => (await start()).batch,
  )
    .option("--separate", SEPARATE)
    .option("--gate <command>", "a command that each task, and their combined change, must pass; repeatable", collect)
    .option("--repo <name>", "start from a registered repository; no checkout is needed")
    .option("--ref <rev>", "start from this commit");
  for (const take of [takeWorker, takeTeam, takeAny]) take(batch);
  add("rerun <id>", "run a task's failed subtasks again, and no others", async () => (await decide()).rerun)
    .option("--skip-failed", "go on without them, and without those that depend on them")
    .option("--detach", "return as soon as that is accepted");
  add("answer <id> [text]", "answer the question of a task's worker or lead", async () => (await decide()).answer)
    .option("-m, --message <text>", "the answer, as revise takes it")
    .option("--detach", "return as soon as the answer is accepted");

  const submit = add(
    "submit [goal]",
    "send your own change in this checkout through the audit, the gates and review",
    async () => (await start()).submit,
  ).option("--ref <rev>", "the branch or commit that the change forked from", "HEAD");
  for (const take of [takeChange, takeAny]) take(submit);

  for (const [name, { description = "" }] of Object.entries(BUILT_IN_KINDS)) {
    const about = description.charAt(0).toLowerCase() + description.slice(1);
    const direct = name === "ask";
    const command = direct
      ? add("ask <route> [question]", about, async () => (await kinds()).ask).addOption(effort())
      : add(`${name} [goal]`, about, async () => (await kinds()).runKind(name));
    if (name === "summarise") command.alias("summarize");
    for (const take of [...(direct ? [] : [takeReading, takeWorker, takeMaterial]), takeQuestion, takeAny]) {
      take(command);
    }
  }
  const council = add(
    "council [goal]",
    "several model families review blind, verify each other's findings and class them",
    async () => (await kinds()).council,
  )
    .option(
      "--members <routes>",
      `2 to ${String(MAX_MEMBERS)} routes, with commas between (default: the strongest of each model family)`,
      collect,
    )
    .addOption(effort());
  for (const take of [takeReading, takeMaterial, takeAny]) take(council);
  // They are still read, so that the server can say why a council has neither.
  for (const option of council.options) if (["mode", "reviewer"].includes(option.name())) option.hideHelp();
  add("kinds", "list the kinds of task, your team's own too", async () => (await kinds()).kinds);
}

function effort(): Option {
  return new Option("--effort <level>", "the worker's effort").choices(["low", "medium", "high", "xhigh", "max"]);
}

function takeChange(command: Command): void {
  command
    .option("--task <file>", "a task file, in YAML or JSON; - is standard input")
    .option("--context <file>", "a Model Boss context file, with the goal, plan, criteria and risks")
    .option("--allow <glob>", "a file, folder or glob that may change; repeatable (default: everything)", collect)
    .option("--gate <command>", "a command that must pass; repeatable", collect)
    .option("--plan <text>", "how it is to be done");
}

function takeReading(command: Command): void {
  command
    .option("--task <file>", "a task file, in YAML or JSON; - is standard input")
    .option("--allow <glob>", "where to look; repeatable (default: everywhere)", collect);
}

function takeWorker(command: Command): void {
  command
    .option("--worker <route>", "the route that does the work, with no other to fall back on (default: by rule)")
    .addOption(new Option("--complexity <level>", "it moves the effort").choices(["low", "medium", "high"]))
    .addOption(effort());
}

function takeTeam(command: Command): void {
  command
    .option("--lead <route>", "a route that plans, dispatches and approves; --worker then lists its workers")
    .option("--attempts <n>", "write it this many times and keep the best; --worker can list routes", integer(1, 10))
    .option("--first-green", "with --attempts: stop the others once one has passed");
}

function takeMaterial(command: Command): void {
  command
    .option("--repo <name>", "start from a registered repository; no checkout is needed")
    .option("--ref <rev>", "start from this commit, not from the checkout as it stands or the default branch")
    .option("--from <id[:n]>", "start from an earlier task's change or answer, or from one claim of that")
    .option("--diff <base>", "for an answer: give the worker the diff since the fork from this branch or commit");
}

function takeQuestion(command: Command): void {
  command
    .option(
      "--attach <file>",
      "for an answer: send this file in one call, with no sandbox; repeatable; - is standard input",
      collect,
    )
    .option("--schema <file>", "for an answer: a JSON Schema that its data must fit");
}

function takeAny(command: Command): void {
  command
    .addOption(
      new Option("--mode <mode>", "who approves: in lite the lead, and in max an independent model too").choices([
        "lite",
        "max",
      ]),
    )
    .option("--reviewer <route>", "the route that reviews; implies --mode max")
    .addOption(new Option("--risk <class>", "the task's least risk class").choices(["low", "medium", "high"]))
    .option("--class <class>", "trivial_edit, bulk_code, must_be_right, hard_reasoning, long_read, images or review")
    .option("--private", "use only providers that are cleared for private work")
    .option("--budget <usd>", "the most that the task may spend", dollars)
    .addOption(new Option("--priority <level>", "its place in the queue").choices(["low", "normal", "high"]))
    .option("--runs-on <label>", "only on a runner with this label or platform; repeatable", collect)
    .option("--idempotency-key <key>", "if this command is repeated with the same key, start no second task")
    .option("--dry-run", "print the route, mode, reasons, packet and an estimate, and start nothing")
    .option("--detach", "return as soon as the task is accepted");
}
