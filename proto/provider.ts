import * as z from "zod";
import { Prose, SecretVariable } from "./fields.js";
import { HttpUrl } from "./network.js";
import { PRESETS, type PresetName } from "./presets.js";

export const ProtocolName = z.enum(["anthropic", "openai", "gemini"]);
export type ProtocolName = z.infer<typeof ProtocolName>;

const PerMillion = z.number().min(0).max(100_000);

/** In dollars for a million tokens. Left out, `cache_write_1h` is `cache_write`, and the others are `input`. */
const Rates = z.strictObject({
  input: PerMillion.describe("Dollars for a million tokens of input."),
  output: PerMillion.describe("Dollars for a million tokens of output."),
  cache_read: PerMillion.optional().describe("For tokens read from the cache. By default as `input`."),
  cache_write: PerMillion.optional().describe("For tokens written to the cache. By default as `input`."),
  cache_write_1h: PerMillion.optional().describe("For tokens cached for an hour. By default as `cache_write`."),
});

const Price = Rates.extend({
  long_context: Rates.extend({
    above: z.int().positive().describe("The number of tokens in a prompt above which these rates hold."),
  })
    .optional()
    .describe("The rates for the whole of a call with a long prompt."),
  tier: Prose.max(50)
    .optional()
    .describe("The dearer service tier that these prices are for, which calls may then ask for."),
});
export type Price = z.infer<typeof Price>;

const PRESET_NAMES = Object.keys(PRESETS) as PresetName[];

const Typed = z.strictObject({
  preset: z.enum(PRESET_NAMES).optional().describe("Gives `protocol`, `base_url` and `key_env` their defaults."),
  protocol: ProtocolName.optional().describe("The API that it speaks. Required without a preset."),
  api: z
    .enum(["responses", "chat"])
    .optional()
    .describe(
      "Which of OpenAI's two the server calls. By default Responses at OpenAI itself, and Chat Completions elsewhere.",
    ),
  base_url: HttpUrl.optional().describe(
    "As that vendor's SDK takes it: with `/v1` for `openai`, and with no version for the others.",
  ),
  key_env: SecretVariable.optional().describe("The variable that holds its key."),
  key_file: Prose.optional().describe(
    "The file that holds its key, relative to the configuration. It is read on every call.",
  ),
  prices: z
    .record(Prose.max(200), Price)
    .optional()
    .describe("Your own rates, by model, in place of the bundled table's."),
  max_output_tokens: z
    .int()
    .min(16)
    .max(10_000_000)
    .optional()
    .describe("The limit that a call with none is given under a budget. By default 32,000."),
  concurrency: z.int().min(1).max(10_000).optional().describe("The most calls at once, over the whole fleet."),
  free_tier: z.boolean().optional().describe("It is used only to extract and summarise."),
  cleared_for_private: z.boolean().optional().describe("It may see private work."),
});

export type ProviderConfig = z.infer<typeof Typed> & { protocol: ProtocolName; base_url: string };

export const ProviderConfig = Typed.transform((typed, context): ProviderConfig => {
  const refuse = (message: string, ...path: string[]): never => {
    context.addIssue({ code: "custom", path, message });
    return z.NEVER;
  };
  const { urls, key_env } = typed.preset ? PRESETS[typed.preset] : { urls: {}, key_env: undefined };
  const offered = Object.keys(urls) as ProtocolName[];
  const protocol = typed.protocol ?? offered[0];
  if (!protocol) return refuse(`is required, unless there is a preset: ${PRESET_NAMES.join(", ")}`, "protocol");
  const base_url = typed.base_url ?? urls[protocol];
  if (base_url === undefined) {
    const why = typed.preset ? `, since the preset ${typed.preset} has only ${offered.join(" and ")}` : "";
    return refuse(`is required${why}`, "base_url");
  }
  if (typed.key_env && typed.key_file) return refuse("give key_env or key_file, not both");
  if (typed.api && protocol !== "openai") return refuse("api is only for protocol: openai");
  return { ...(key_env && !typed.key_file ? { key_env } : {}), ...typed, protocol, base_url };
});
