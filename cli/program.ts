import { Command, Option } from "commander";
import { packageVersion } from "../proto/package.js";
import { integer } from "./flag-values.js";
import type { Report } from "./output.js";
import { addAccessCommands } from "./program-access.js";
import { addHealthCommands } from "./program-health.js";
import { addInitCommands } from "./program-init.js";
import { addLedgerCommands, takeKeys } from "./program-ledger.js";
import { addLoginCommands } from "./program-login.js";
import { addOperationCommands } from "./program-operations.js";
import { addReportCommands } from "./program-reports.js";
import { addRepositoryCommands } from "./program-repos.js";
import { addTaskCommands } from "./program-tasks.js";
import { addTransportCommands } from "./program-transport.js";
import { addTriggerCommands } from "./program-triggers.js";
import { addUpkeepCommands } from "./program-upkeep.js";

// Every command and flag. A command's code is loaded only when it runs, which keeps the CLI quick to start.

/** A command that returns nothing has printed for itself. */
type Handler = (...args: never[]) => Promise<Report | undefined>;

/** Adds a command, by default at the top. */
export type Add = (usage: string, description: string, load: () => Promise<Handler>, parent?: Command) => Command;

type Perform = (handler: () => Promise<Report | undefined>) => Promise<void>;

/** It may leave out commands other than the one that is `wanted`. */
export function createProgram(perform: Perform, wanted?: string): Command {
  const program = new Command("countersign")
    .description(
      "Sends a task to a coding agent in a sandbox, checks what comes back, and lands only what is approved.",
    )
    .version(packageVersion())
    .option("--json", "print one JSON document on standard output")
    .option("--config <file>", "the server's configuration (default: $COUNTERSIGN_HOME/config.yaml)")
    .option("--server <name>", "the server to use, as login named it (or COUNTERSIGN_CONTEXT)")
    .option("--fingerprint <family:model:variant>", "for a model that calls: what it is (or COUNTERSIGN_FINGERPRINT)")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: () => undefined })
    .exitOverride();

  const add: Add = (usage, description, load, parent = program) =>
    parent
      .command(usage)
      .description(description)
      .action(function (this: Command) {
        return perform(async () =>
          (await load())(...([...(this.processedArgs as unknown[]), this.optsWithGlobals()] as never[])),
        );
      });
  const inspect = (): Promise<typeof import("./commands/inspect.js")> => import("./commands/inspect.js");
  const decide = (): Promise<typeof import("./commands/decide.js")> => import("./commands/decide.js");
  const runner = (): Promise<typeof import("./commands/runner.js")> => import("./commands/runner.js");

  addInitCommands(add);
  addTaskCommands(add);
  add("list [words...]", "list the newest tasks, or search by goal or id", async () => (await inspect()).list)
    .option("--inbox", "only those that wait for you")
    .option("--mine", "only those that you started")
    .option("--open", "only those that have not ended")
    .option("--state <state>", "only those that are queued, running, waiting or ended")
    .option("--status <status>", "only those with this status, such as gate_failed")
    .option("--repo <name>", "only this repository's")
    .option("--user <name>", "only those that this account started")
    .option("--limit <n>", "how many", integer(1, 1000), 20)
    .option("--before <next>", "the page after the one that gave this");
  add("show <id>", "show a task; any start of an id will do", async () => (await inspect()).show);
  add("diff <id>", "show a task's sealed change", async () => (await inspect()).diff)
    .option("--binary", "include binary files, for git apply")
    .option("--delta <name>", "an earlier delta, as show lists them");
  add("logs <id>", "show what the worker and the gates printed", async () => (await inspect()).logs).option(
    "-f, --follow",
    "go on until the task ends or waits for you",
  );
  add("wait <id>", "follow a task until it ends or waits for you", async () => (await decide()).wait);
  add("approve <id>", "approve a task's change, as its lead or to sign it off", async () => (await decide()).approve)
    .option("--binding <hash>", "the binding of the change that you read; required without a terminal")
    .option("--context <file>", "a Model Boss review context, which must match the task")
    .option("--detach", "return without waiting for the reviewer");
  add(
    "revise <id>",
    "send a change back to the worker, answer its question, follow up an answer, or amend a plan",
    async () => (await decide()).revise,
  )
    .requiredOption("-m, --message <text>", "what should change")
    .option("--detach", "return as soon as the revision is accepted");
  add(
    "apply <id>",
    "write an approved change to this checkout",
    async () => (await import("./commands/apply.js")).apply,
  );
  add(
    "push <id>",
    "push an approved change as a branch of a registered repository",
    async () => (await import("./commands/push.js")).push,
  )
    .option("--pr", "open a pull request, or update the task's own, and set a commit status")
    .option("--draft", "open it as a draft")
    .option("--base <branch>", "the branch to merge into (default: the one that the task started from)")
    .option("--branch <name>", "the branch to create (default: countersign/ID, or that of the last push)")
    .option("--repo <name>", "where to push (default: the task's repository, or its checkout's remote)");
  add(
    "refresh <id...>",
    "replay changes on the checkout as it now stands, with no worker; several are stacked in order",
    async () => (await import("./commands/refresh.js")).refresh,
  )
    .option("--ref <rev>", "replay on this commit, not on the checkout as it stands")
    .option("--detach", "return as soon as the gates are queued");
  add(
    "receipt <id>",
    "print the signed receipt of a task's approval",
    async () => (await import("./commands/receipt.js")).receipt,
  ).option("-o, --output <file>", "write it to this file");
  takeKeys(
    add(
      "verify [file]",
      "check a receipt, a commit or a branch against pinned keys, with no server",
      async () => (await import("./commands/verify.js")).verify,
    ),
  )
    .option("--answer <file>", "require that this is the answer that was approved, as show --json prints it")
    .option("--commit <rev>", "require that this commit has exactly the approved parent and tree")
    .option(
      "--since <base>",
      "check every commit from the merge base with this one up to --commit (default: HEAD), and hold each to its policy",
    )
    .addOption(new Option("--mode <mode>", "accept only tasks that were approved in Max").choices(["max"]));
  add("cancel <id>", "stop a task for good; its sealed work is kept", async () => (await decide()).cancel);
  // Describing the rest takes longer than some of those take to run.
  if (program.commands.some((command) => command.name() === wanted)) return program;

  add(
    "budget [id] [usd]",
    "show what each budget has left, or change a task's own",
    async () => (await import("./commands/budget.js")).budget,
  );

  add(
    "import <file...>",
    "convert Model Boss's configuration, highest layer first, and name what cannot be carried over",
    async () => (await import("./commands/import.js")).importModelBoss,
  ).option("--write", "merge the result into the server's configuration, in place of printing it");

  addHealthCommands(add);
  addReportCommands(add, program);
  addTriggerCommands(add);

  addRepositoryCommands(add, program);

  add(
    "mcp",
    "serve an agent the tools to delegate, over the Model Context Protocol on standard input and output",
    async () => (await import("./commands/mcp.js")).mcp,
  );
  add("serve", "run the server in the foreground", async () => (await import("./commands/serve.js")).serve)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <n>", "the port; 0 takes a free one", integer(0, 65_535), 0)
    .addOption(new Option("--background").hideHelp());
  add("stop", "stop this machine's server", async () => (await import("./commands/stop.js")).stop);
  add("runner", "run sandboxes for a team's server", async () => (await runner()).runner).option(
    "--slots <n>",
    "how many at once (default: runner.slots)",
    integer(1, 256),
  );
  add("image", "build the worker image and download the routes' agents now", async () => (await runner()).image)
    .option("--agent <name...>", "download these agents instead")
    .option("--for-pods <tag>", "build a Kubernetes sandbox's image, which holds the agents");

  addLoginCommands(add, program);
  const administration = program.command("admin").description("users, tokens, the fleet, the ledger, backups and more");
  addAccessCommands(add, administration);
  addRepositoryCommands(add, administration, { asks: true });
  addOperationCommands(add, administration, program);
  addLedgerCommands(add, administration);
  addUpkeepCommands(add, administration);
  addTransportCommands(add, administration);
  return program;
}
