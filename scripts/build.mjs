// Generates the Prisma client and compiles to dist/. With --if-stale it does nothing when no source has changed.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

process.chdir(join(import.meta.dirname, ".."));
const STAMP = "dist/.sources";

const sources = JSON.parse(readFileSync("tsconfig.json", "utf8"))
  .include.flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
  .filter((path) => /\.(ts|prisma)$/.test(path) && !path.includes("generated"));
const hash = createHash("sha256");
for (const path of ["tsconfig.json", "package-lock.json", ...sources.sort()])
  hash.update(path).update(readFileSync(path));
const digest = hash.digest("hex");

const fresh =
  existsSync(STAMP) && readFileSync(STAMP, "utf8") === digest && existsSync("control-plane/prisma/generated");
if (!(fresh && process.argv.includes("--if-stale"))) {
  console.error("Building");
  const run = (args, env = {}) =>
    execFileSync(process.execPath, args, { stdio: ["ignore", 2, 2], env: { ...process.env, ...env } });
  try {
    // `generate` never runs the schema engine, but would download it unless told that it is some existing program.
    run(
      [
        "node_modules/prisma/build/index.js",
        "generate",
        "--no-hints",
        "--schema",
        "control-plane/prisma/schema.prisma",
      ],
      {
        PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
        CHECKPOINT_DISABLE: "1",
      },
    );
    rmSync("dist", { recursive: true, force: true });
    run(["node_modules/typescript/bin/tsc"]);
  } catch {
    process.exit(1);
  }
  chmodSync("dist/cli/main.js", 0o755);
  writeFileSync(STAMP, digest);
}
