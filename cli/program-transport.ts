import type { Command } from "commander";
import { integer } from "./flag-values.js";
import type { Add } from "./program.js";

export function addTransportCommands(add: Add, administration: Command): void {
  add(
    "nats-config",
    "print the authorization block for nats-server, with each runner's own key",
    async () => (await import("./admin/nats-config.js")).natsConfig,
    administration,
  )
    .option("--offline", "ask no server, and list only the key of COUNTERSIGN_RUNNER_TOKEN")
    .option("-o, --output <file>", "replace this file with it; a failure leaves the file as it is");
  add(
    "migrate",
    "migrate the database at COUNTERSIGN_DATABASE_URL, with no server",
    async () => (await import("./admin/migrate.js")).migrate,
    administration,
  )
    .option("--runner <name>", "also store COUNTERSIGN_RUNNER_TOKEN as this runner's token")
    .option("--wait <seconds>", "how long to wait for the database", integer(0, 3600), 0);
}
