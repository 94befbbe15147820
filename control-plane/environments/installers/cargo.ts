import { posix } from "node:path";
import { readAll, type Installer } from "./project.js";

export const cargo: Installer = async (files, cwd) => {
  const at = (name: string): string => posix.join(cwd, name);
  if (!(await files.file(at("Cargo.lock")))) return undefined;
  return {
    installer: "Cargo",
    cwd,
    found: at("Cargo.lock"),
    toolchain: "cargo",
    usedBy: /\bcargo\b/,
    tools: [],
    install: ["cargo fetch --locked"],
    manifests: await readAll(files, await files.match([at("**/Cargo.toml")]), withoutTargets),
    locks: [at("Cargo.lock")],
    others: [".cargo/config.toml", ".cargo/config"].map(at),
    candidates: [at("**/Cargo.toml")],
    env: { CARGO_HOME: "/home/worker/.cargo" },
    offline_env: { CARGO_NET_OFFLINE: "true" },
    // Fetching runs nothing: build scripts wait for the gates.
    accept: (_, proposed) => proposed,
    update: () => ["cargo fetch"],
  };
};

/** Cargo looks for each target's source file, which set-up does not see. Targets have no part in the lock file. */
function withoutTargets(manifest: string): string {
  const tables = manifest.replace(/^default-run\s*=.*$/m, "").split(/^(?=[ \t]*\[)/m);
  const kept = tables.filter((table) => !/^\s*\[(lib|\[(bin|test|bench|example)\])\]/.test(table)).join("");
  return /^[ \t]*\[package\]/m.test(kept) ? `${kept.trimEnd()}\n\n[lib]\npath = "lib.rs"\n` : kept;
}
