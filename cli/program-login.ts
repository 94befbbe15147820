import type { Command } from "commander";
import type { Add } from "./program.js";

export function addLoginCommands(_add: Add, _program: Command): void {}
