import { Option, type Command } from "commander";
import type { Add } from "./program.js";

export function addAccessCommands(add: Add, administration: Command): void {
  const token = administration.command("token").description("tokens for users, agents and runners");
  add(
    "create <name>",
    "make a token, and print it once",
    async () => (await import("./admin/tokens.js")).create,
    token,
  ).addOption(
    new Option("--kind <kind>", "whom it names").choices(["user", "agent", "runner", "service"]).default("user"),
  );
}
