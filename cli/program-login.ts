import { Option, type Command } from "commander";
import { refusal } from "../proto/status.js";
import type { Add } from "./program.js";

/** They act on this machine, whichever context is in use. */
const OF_THIS_MACHINE = ["serve", "stop", "runner", "image", "bootstrap"];

export function addLoginCommands(add: Add, program: Command): void {
  program.hook("preAction", (_program, command) => {
    const { server = "local" } = program.opts<{ server?: string }>();
    if (server === "local" || !OF_THIS_MACHINE.includes(command.name())) return;
    throw refusal(
      `${command.name()} acts only on this machine, so it takes no --server.`,
      "leave that out, or run it on that server's machine",
    );
  });

  const manage = (): Promise<typeof import("./login/manage.js")> => import("./login/manage.js");

  add(
    "login [url]",
    "sign in to a server, and use it from now on; with no URL, to the one in use",
    async () => (await import("./login/login.js")).login,
  )
    .option("--name <name>", "what to call this context (default: the server's host)")
    .option("--token-file <file>", "a file that holds your token; - is standard input")
    .option("--token-env <variable>", "the name of a variable that holds it")
    .addOption(
      new Option("--browser", "confirm a code in a browser (default, if the server has OIDC)").conflicts([
        "tokenFile",
        "tokenEnv",
      ]),
    )
    .option("--ca-file <file>", "a private certificate authority to trust for this server")
    .option("--allow-cleartext", "send the token to this server over plain HTTP")
    // Taken only to be refused: the error for an unknown flag would print its value.
    .addOption(new Option("--token [token]").hideHelp());
  add("logout", "forget your token, and revoke it if login made it", async () => (await manage()).logout);
  add("whoami", "show the server in use, who you are there, and your roles", async () => (await manage()).whoami);

  const context = program.command("context").description("the servers that you have signed in to");
  add("list", "list them", async () => (await manage()).list, context);
  add("use <name>", "use this one from now on; local is this machine's own", async () => (await manage()).use, context);
  add("remove <name>", "sign out of one, and forget it", async () => (await manage()).remove, context).option(
    "-y, --yes",
    "do not ask first",
  );

  add(
    "open [id]",
    "open the console, or a task's page, in a browser that is then signed in",
    async () => (await import("./login/open.js")).open,
  ).option("--print", "print the link, and open nothing");
}
