import type { Command } from "commander";
import type { Add } from "./program.js";

export function addTransportCommands(add: Add, administration: Command): void {
  add(
    "nats-config",
    "print the authorization block for nats-server, with each runner's own key",
    async () => (await import("./admin/nats-config.js")).natsConfig,
    administration,
  ).option("-o, --output <file>", "replace this file with it; a failure leaves the file as it is");
}
