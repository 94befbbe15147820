import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Failure, messageOf } from "../proto/status.js";

export function homePath(...parts: string[]): string {
  return resolve(variable("COUNTERSIGN_HOME") ?? join(homedir(), ".countersign"), ...parts);
}

/** An empty variable counts as unset. */
export function variable(name: string): string | undefined {
  const value = process.env[name]?.trim();
  return value === "" ? undefined : value;
}

export function createHome(): void {
  try {
    // The .gitignore keeps a home that lies inside a checkout out of its snapshots.
    if (mkdirSync(homePath(), { recursive: true, mode: 0o700 })) writeFileSync(homePath(".gitignore"), "*\n");
    mkdirSync(homePath("locks"), { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new Failure("needs_context", `Cannot use ${homePath()} as COUNTERSIGN_HOME: ${messageOf(error)}.`);
  }
}

export function readHomeFile(name: string): string | undefined {
  return existsSync(homePath(name)) ? readFileSync(homePath(name), "utf8").trim() : undefined;
}

export function writeHomeFile(name: string, text: string): void {
  writeFileSync(homePath(`${name}.new`), `${text}\n`, { mode: 0o600, flush: true });
  renameSync(homePath(`${name}.new`), homePath(name));
}
