import { readFileSync } from "node:fs";
import { codeOf, Failure, messageOf } from "../../proto/status.js";
import { variable } from "../home.js";

const SECRETS = ["DATABASE_URL", "NATS_URL", "SECRET_KEY", "TOKEN", "RUNNER_TOKEN"].map(
  (name) => `COUNTERSIGN_${name}`,
);

/** Sets each secret's variable from the file that NAME_FILE names, so that a container's settings need not show it. */
export function readSecretFiles(): void {
  for (const name of SECRETS) {
    const source = `${name}_FILE`;
    const file = variable(source);
    if (file === undefined) continue;
    if (variable(name) !== undefined) throw new Failure("needs_context", `Set only one of ${name} and ${source}.`);
    process.env[name] = readSecret(source, file);
    // A server that this command starts would otherwise find both.
    process.env[source] = "";
  }
}

function readSecret(source: string, file: string): string {
  let secret: string;
  try {
    secret = readFileSync(file, "utf8").trim();
  } catch (error) {
    throw new Failure("needs_context", `${source}: ${file} cannot be read (${codeOf(error) ?? messageOf(error)}).`);
  }
  // An empty variable counts as unset, which would quietly choose the embedded database.
  if (secret === "") throw new Failure("needs_context", `${source}: ${file} is empty.`);
  return secret;
}
