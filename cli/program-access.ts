import { Argument, Option, type Command } from "commander";
import { collect } from "./flag-values.js";
import type { Add } from "./program.js";

const ROLES = ["viewer", "member", "approver", "admin"];
const KINDS = ["user", "agent", "service"];

export function addAccessCommands(add: Add, administration: Command): void {
  const users = (): Promise<typeof import("./admin/users.js")> => import("./admin/users.js");
  const tokens = (): Promise<typeof import("./admin/tokens.js")> => import("./admin/tokens.js");
  const kind = (): Option =>
    new Option("--kind <kind>", "which, if accounts of several kinds have the name").choices(KINDS);
  const where = ["--repo <name>", "the repository; repeatable (default: every one)", collect] as const;
  const yes = ["-y, --yes", "do not ask first"] as const;

  add(
    "bootstrap <name>",
    "on the server: make an admin, and print a token to sign in with",
    async () => (await users()).bootstrap,
    administration,
  );

  const user = administration.command("user").description("people, agents and service accounts, and their roles");
  add("add <name>", "add an account", async () => (await users()).add, user)
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).default("member"))
    .option(...where)
    .addOption(
      new Option("--kind <kind>", "a person, a model, or a program such as CI").choices(KINDS).default("user"),
    );
  add("list", "list the accounts and their roles", async () => (await users()).list, user).alias("ls");
  add("grant <name>", "set an account's role; none takes it away", async () => (await users()).grant, user)
    .addArgument(new Argument("<role>").choices([...ROLES, "none"]))
    .option(...where)
    .addOption(kind());
  add(
    "disable <name>",
    "revoke an account's tokens and sessions, and refuse its sign-in",
    async () => (await users()).disable,
    user,
  )
    .addOption(kind())
    .option(...yes);
  add("enable <name>", "let a disabled account back in", async () => (await users()).enable, user).addOption(kind());

  const token = administration.command("token").description("tokens for users, agents, service accounts and runners");
  add("create <name>", "make a token, and print it once", async () => (await tokens()).create, token)
    .addOption(new Option("--kind <kind>", "whom it names").choices([...KINDS, "runner"]).default("user"))
    .addOption(
      new Option("--scope <role>", "the most that it may do (default: all that its holder may)").choices(ROLES),
    )
    .option("--repo <name>", "where it works; repeatable (default: wherever its holder has a role)", collect)
    .option("--expires <time>", "how long it lasts, such as 12h or 90d (default: until it is revoked)")
    .option("--label <text>", "what it is for");
  add("list [name]", "list the live tokens and sessions", async () => (await tokens()).list, token)
    .alias("ls")
    .option("--all", "also the expired and the revoked");
  add(
    "revoke <id>",
    "end a token at once, and all that were made with it",
    async () => (await tokens()).revoke,
    token,
  ).option(...yes);
}
