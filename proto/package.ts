import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

// This code runs from `dist/cli` when built and from `proto` under test.
const parent = dirname(dirname(fileURLToPath(import.meta.url)));
const root = existsSync(join(parent, "package.json")) ? parent : dirname(parent);

export function packagePath(...parts: string[]): string {
  return join(root, ...parts);
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string }).version;
}
