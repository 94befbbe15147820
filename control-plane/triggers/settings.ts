import { readFileSync } from "node:fs";
import { codeOf, Failure } from "../../proto/status.js";
import { clip, listSome } from "../../proto/text.js";
import type { SecretSource } from "../../proto/trigger-config.js";
import { besideConfig } from "../config-path.js";
import { HttpFailure } from "../errors.js";
import type { Settings } from "../services.js";

type Section = "schedules" | "triggers" | "webhooks";
type Entry<S extends Section> = Settings["config"][S][string];

const LEAST_SECRET_LENGTH = 16;

export function entryOf<S extends Section>({ config }: Settings, section: S, name: string): Entry<S> | undefined {
  return Object.hasOwn(config[section], name) ? (config[section][name] as Entry<S>) : undefined;
}

export function requireEntry<S extends Section>(settings: Settings, section: S, name: string): Entry<S> {
  const entry = entryOf(settings, section, name);
  if (entry) return entry;
  const names = Object.keys(settings.config[section]);
  const known = names.length > 0 ? ` There are: ${listSome(names)}.` : "";
  throw new HttpFailure(
    404,
    `"${clip(name, 64)}" is not under ${section} in ${settings.configPath}.${known}\nNext: countersign ${section}`,
  );
}

/**
 * A file is read each time, so a secret can be changed without a restart. While it is being changed there are two,
 * with white space between them. No message repeats the variable's name, in case the secret was pasted there.
 */
export function readSecrets({ configPath }: Settings, setting: string, source: SecretSource): string[] {
  const key = `${setting}.${source.secret_file === undefined ? "secret_env" : "secret_file"}`;
  const unusable = (problem: string, next: string): Failure =>
    new Failure("needs_context", `${key} ${problem}.\nNext: ${next}`);
  let text = process.env[source.secret_env ?? ""] ?? "";
  if (source.secret_file !== undefined) {
    try {
      text = readFileSync(besideConfig(configPath, source.secret_file), "utf8");
    } catch (error) {
      throw unusable(`names a file that cannot be read (${String(codeOf(error))})`, "put the secret in it");
    }
  } else if (text === "") {
    throw unusable("names a variable that is not set where the server runs", "export it, and restart the server");
  }
  const secrets = text.trim().split(/\s+/);
  if (secrets.every((secret) => secret.length >= LEAST_SECRET_LENGTH)) return secrets;
  throw unusable(
    `must give a secret of at least ${String(LEAST_SECRET_LENGTH)} characters, with no space`,
    'make one with: echo "whsec_$(openssl rand -base64 32)"',
  );
}

/** What `check` finds wrong, or null. */
export async function problemWith(check: () => unknown): Promise<string | null> {
  try {
    await check();
    return null;
  } catch (error) {
    if (error instanceof Failure) return error.message;
    throw error;
  }
}
