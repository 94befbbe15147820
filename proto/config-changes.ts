import * as z from "zod";
import type { Budget } from "./budget.js";
import type { ServerConfig } from "./config.js";
import { canonicalJson, sha256 } from "./hash.js";

// How two configurations differ, told by keys and never by values.

/** A reload keeps their old values. Runners pace their heartbeats by the `fleet` that they claimed under. */
export const RESTART_KEYS = ["runner", "tls", "fleet"] as const;

/** A hash for each key, two levels deep. */
export const ConfigDigest = z.object({ digest: z.record(z.string(), z.string()) });
type Digest = z.infer<typeof ConfigDigest>["digest"];

export const ConfigChanges = z.object({ changed: z.array(z.string()), needs_restart: z.array(z.string()) });
export type ConfigChanges = z.infer<typeof ConfigChanges>;

export const Reloaded = ConfigChanges.extend({
  path: z.string(),
  sha256: z.string(),
  previous_sha256: z.string(),
  /** Keys and secrets that the server cannot read. */
  warnings: z.array(z.string()),
});
export type Reloaded = z.infer<typeof Reloaded>;

export function digestOf(config: ServerConfig): Digest {
  const own = { ...config, budgets: config.budgets.filter(({ stored }: Budget) => !stored) };
  const entries = Object.entries(JSON.parse(JSON.stringify(own)) as Record<string, unknown>).flatMap(([key, value]) =>
    value !== null && typeof value === "object" && !Array.isArray(value)
      ? Object.entries(value).map(([inner, each]): [string, unknown] => [`${key}.${inner}`, each])
      : [[key, value] as const],
  );
  return Object.fromEntries(entries.map(([key, value]) => [key, sha256(canonicalJson(value))]));
}

export function changesBetween(before: Digest, after: Digest): ConfigChanges {
  const keys = Object.keys({ ...before, ...after })
    .filter((key) => before[key] !== after[key])
    .sort();
  const isFixed = (key: string): boolean => RESTART_KEYS.some((fixed) => key.split(".")[0] === fixed);
  return { changed: keys.filter((key) => !isFixed(key)), needs_restart: keys.filter(isFixed) };
}
