import { readFileSync } from "node:fs";
import type { ProviderConfig } from "../../proto/provider.js";
import { codeOf, Failure } from "../../proto/status.js";
import { clip, plain } from "../../proto/text.js";
import { mask, remember } from "../secrets/known.js";
import type { Settings } from "../services.js";

export interface Provider extends ProviderConfig {
  name: string;
  /** Absent for a provider that takes none, such as a local one. */
  key?: string;
}

/** The only code that reads a key. A file is read on every call, so a key can be rotated without a restart. */
export function findProvider({ config, configPath }: Settings, name: string): Provider {
  const provider = config.providers[name];
  if (!provider) throw new Failure("provider_unavailable", `The provider "${name}" is no longer in ${configPath}.`);
  const unavailable = (problem: string): Failure =>
    new Failure("provider_unavailable", `The provider "${name}" has no key: ${keySource(provider)} ${problem}.`);

  let key: string | undefined;
  if (provider.key_env !== undefined) {
    key = process.env[provider.key_env]?.trim();
    if (!key) throw unavailable("is not set where the server runs. Set it, then run the command again");
  } else if (provider.key_file !== undefined) {
    try {
      key = readFileSync(provider.key_file, "utf8").trim();
    } catch (error) {
      throw unavailable(`cannot be read (${String(codeOf(error))})`);
    }
  }
  if (key !== undefined && !/^[!-~]+$/.test(key)) throw unavailable("must hold the key and nothing else");
  remember(key);
  return { ...provider, name, key };
}

export function keySource({ key_env, key_file }: Partial<ProviderConfig>): string {
  return key_env ?? key_file ?? "the provider's key_env";
}

/** Some providers quote the key that they reject. Here even a short one is taken out. */
export function withoutKey(text: string, { key }: Provider): string {
  return mask(key ? text.replaceAll(key, "[key]") : text);
}

/** On one line, so that a provider's words cannot pass for the "Next:" line of a message. */
export function quoteProvider(words: string, provider: Provider, length = 500): string {
  const line = withoutKey(plain(words), provider).replace(/\s+/g, " ").trim();
  return clip(line.replace(/\.$/, ""), length) || "no reason was given";
}
