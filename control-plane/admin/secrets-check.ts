import { splitNext } from "../../proto/status.js";
import { checkKeys } from "../health/keys.js";
import type { Settings } from "../services.js";
import { problemWith, readSecrets } from "../triggers/settings.js";

/** The keys and secrets that this process cannot read. None of them stops a start. */
export async function findMissingSecrets(settings: Settings): Promise<string[]> {
  const missing = checkKeys(settings).flatMap(({ state, message }) => (state === "failed" ? message : []));
  for (const section of ["triggers", "webhooks"] as const) {
    for (const [name, source] of Object.entries<Parameters<typeof readSecrets>[2]>(settings.config[section])) {
      const problem = await problemWith(() => readSecrets(settings, `${section}.${name}`, source));
      if (problem !== null) missing.push(splitNext(problem).cause);
    }
  }
  return missing;
}
