import { Argument, Option, type Command } from "commander";
import { integer } from "./flag-values.js";
import type { Add } from "./program.js";

const YES = ["-y, --yes", "do not ask first"] as const;

export function addOperationCommands(add: Add, administration: Command, program: Command): void {
  addRunnerCommands(add, administration.command("runner").description("list, drain and revoke runners"));
  addQueueCommands(add, administration);
  addProviderCommands(add, administration);
  addBudgetCommands(add, administration.command("budget").description("budgets that are kept in the database"));

  const config = administration.command("config").description("check the configuration, and reload it");
  const settings = (): Promise<typeof import("./admin/config.js")> => import("./admin/config.js");
  add(
    "check [file]",
    "say what is wrong with a configuration, and what it would change",
    async () => (await settings()).check,
    config,
  );
  add(
    "reload",
    "have the server read its configuration again, with no restart",
    async () => (await settings()).reload,
    config,
  );

  add(
    "completion",
    "print a shell's completions",
    async () => (await import("./commands/completion.js")).script,
  ).addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]));
  // It has no `add`, which would roll back an interrupted apply at the press of a key.
  program.command("complete-words [words...]", { hidden: true }).action(async (words: string[]) => {
    console.log((await import("./commands/completion.js")).completeWords(program, words));
  });
}

function addRunnerCommands(add: Add, runner: Command): void {
  const load = (): Promise<typeof import("./admin/runners.js")> => import("./admin/runners.js");
  add("list", "list the runners", async () => (await load()).list, runner);
  add(
    "drain <name>",
    "let a runner finish what it holds, and claim no more",
    async () => (await load()).drain,
    runner,
  ).option("--wait", "return only when it holds nothing");
  add("resume <name>", "let a drained runner claim work again", async () => (await load()).resume, runner);
  add(
    "revoke <name>",
    "end a runner's tokens, and queue its work again",
    async () => (await load()).revoke,
    runner,
  ).option(...YES);
}

function addQueueCommands(add: Add, administration: Command): void {
  const load = (): Promise<typeof import("./admin/queue.js")> => import("./admin/queue.js");
  const queue = add(
    "queue",
    "list the queued tasks, with why each waits",
    async () => (await load()).list,
    administration,
  );
  queue
    .option("--user <name>", "only this user's tasks")
    .option("--repo <name>", "only this repository's tasks")
    .option("--limit <n>", "only the first so many (default: list 50, cancel all)", integer(1, 10_000));
  add("list", "the same as queue alone", async () => (await load()).list, queue);
  add("cancel", "cancel queued tasks for good, by --user, --repo or --all", async () => (await load()).cancel, queue)
    .option("--all", "every queued task")
    .option(...YES);
}

function addProviderCommands(add: Add, administration: Command): void {
  const provider = administration.command("provider").description("providers' health, and pauses");
  const load = (): Promise<typeof import("./admin/providers.js")> => import("./admin/providers.js");
  add("list", "list the providers, with their health in the last hour", async () => (await load()).list, provider);
  add("pause <name>", "send a provider no more calls", async () => (await load()).pause, provider)
    .option("--for <duration>", "how long, such as 2h (default: until it is resumed)")
    .option("--reason <text>", "what those who wait are told");
  add(
    "resume <name>",
    "end a provider's pause, an admin's or a rate limit's",
    async () => (await load()).resume,
    provider,
  );
  add("resume <provider>", "the same as provider resume", async () => (await load()).resume, administration);
}

function addBudgetCommands(add: Add, budget: Command): void {
  const load = (): Promise<typeof import("./admin/budgets.js")> => import("./admin/budgets.js");
  const keyed = (command: Command): Command =>
    command
      .addArgument(new Argument("<per>", "whose spend it limits").choices(["task", "user", "repository", "team"]))
      .option("--name <name>", "one user or repository (default: each of them)")
      .addOption(new Option("--every <period>", "its period, in UTC; not for a task").choices(["day", "month"]));
  add("list", "list the budgets, stored and configured", async () => (await load()).list, budget);
  keyed(add("set", "store a budget, which holds at once", async () => (await load()).set, budget))
    .argument("<usd>", "dollars")
    .option("--warn-at <share>", "when to warn (default: 80%)");
  keyed(add("remove", "remove a stored budget", async () => (await load()).remove, budget)).option(...YES);
}
