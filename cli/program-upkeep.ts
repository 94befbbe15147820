import type { Command } from "commander";
import type { Add } from "./program.js";

export function addUpkeepCommands(_add: Add, _administration: Command): void {}
