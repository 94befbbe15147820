import { basename } from "node:path";
import { Topic, type Check } from "../../proto/health.js";
import { Failure } from "../../proto/status.js";
import { findProvider, keySource, type Provider } from "../gateway/providers.js";
import type { Settings } from "../services.js";

/** Some keys would pass for a variable's name, and people paste them in its place. */
const LIKE_A_KEY = /^(?=.*[a-z])(?=.*\d)[\w.-]{30,}$/;

/** As `findProvider`, but its failure is safe to paste into a report of a fault, and names the fix. */
export function providerOf(settings: Settings, name: string): Provider {
  try {
    return findProvider(settings, name);
  } catch (error) {
    const provider = settings.config.providers[name];
    if (!(error instanceof Failure) || !provider) throw error;
    const source = keySource(provider);
    const setting = `providers.${name}.${provider.key_file ? "key_file" : "key_env"}`;
    const [cause, next] = LIKE_A_KEY.test(basename(source))
      ? [`${setting} seems to hold the key itself.`, "put the key in a variable or a file, and name that"]
      : [
          error.message.replace(/ Set it, .*/, ""),
          provider.key_file ? `put the key in ${source}` : `export ${source}, and restart the server`,
        ];
    throw new Failure(error.status, `${cause}\nNext: ${next}`);
  }
}

export function checkKeys(settings: Settings): Check[] {
  const { providers, routes } = settings.config;
  return Object.keys(providers).map((name) => {
    const topic = new Topic("key", name);
    if (!Object.values(routes).some(({ provider }) => provider === name)) return topic.skipped("No route uses it.");
    try {
      const provider = providerOf(settings, name);
      return topic.ok(provider.key === undefined ? "It is called with no key." : `${keySource(provider)} has a key.`);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return topic.from(error, `see providers.${name} in ${settings.configPath}`);
    }
  });
}
