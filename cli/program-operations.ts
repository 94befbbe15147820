import type { Command } from "commander";
import type { Add } from "./program.js";

export function addOperationCommands(add: Add, administration: Command, _program: Command): void {
  add(
    "resume <provider>",
    "end the pause that followed a provider's rate limit",
    async () => (await import("./admin/providers.js")).resume,
    administration,
  );
}
