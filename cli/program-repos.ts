import { Option, type Command } from "commander";
import type { Add } from "./program.js";

export function addRepositoryCommands(add: Add, parent: Command, { asks = false } = {}): void {
  const repo = (): Promise<typeof import("./commands/repo.js")> => import("./commands/repo.js");
  const repositories = parent.command("repo").description("repositories that the server fetches and pushes to");
  takeToken(
    add("add <url>", "register a repository", async () => (await repo()).add, repositories).option(
      "--name <name>",
      "what to call it (default: the end of its URL)",
    ),
  );
  add("list", "list the registered repositories", async () => (await repo()).list, repositories).alias("ls");
  takeToken(add("token <name>", "replace a repository's token", async () => (await repo()).token, repositories));
  // At the top level it has never asked, and scripts rely on that.
  const load = async (): ReturnType<Parameters<Add>[2]> => (await repo())[asks ? "confirmAndRemove" : "remove"];
  const remove = add("remove <name>", "forget a repository and its token", load, repositories).alias("rm");
  if (asks) remove.option("-y, --yes", "do not ask first");
}

function takeToken(command: Command): void {
  command
    .option("--token-env <variable>", "the name of a variable that holds the forge's token")
    .option("--token-file <file>", "a file that holds it; - is standard input")
    .option("--username <name>", "the user name that goes with it, if a plain git server needs one")
    // Taken only to be refused: the error for an unknown flag would print its value.
    .addOption(new Option("--token [token]").hideHelp());
}
