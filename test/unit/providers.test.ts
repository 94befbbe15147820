// Presets, default routes, prices, and each vendor's way to say that a limit is reached.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadConfig } from "../../cli/config.js";
import { DEFAULT_KEYS, DEFAULT_URLS } from "../../cli/config/default-routes.js";
import { endpoint, keyHeaders } from "../../control-plane/gateway/exchange.js";
import { limitOf } from "../../control-plane/gateway/limits.js";
import { costOf, isPriced, mostCostOf, priceOf } from "../../control-plane/gateway/prices.js";
import { protocolOf } from "../../control-plane/gateway/protocols/choose.js";
import { errorOf } from "../../control-plane/gateway/protocols/errors.js";
import { identify } from "../../control-plane/routing/catalogue.js";
import { ProviderConfig } from "../../proto/provider.js";
import { PROTOCOL_OF } from "../../proto/route.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { scratchFolder } from "../support/files.js";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

const provider = (typed) => ProviderConfig.parse(typed);

function load(yaml, env = {}) {
  const home = scratchFolder();
  for (const name of [...DEFAULT_KEYS, ...DEFAULT_URLS]) vi.stubEnv(name, "");
  for (const [name, value] of Object.entries({ HOME: home, COUNTERSIGN_HOME: home, ...env })) vi.stubEnv(name, value);
  if (yaml) writeFileSync(join(home, "config.yaml"), yaml);
  return loadConfig(undefined);
}

describe("a preset", () => {
  test.each([
    ["anthropic", undefined, "https://api.anthropic.com/v1/messages", "x-api-key"],
    ["openai", undefined, "https://api.openai.com/v1/responses", "authorization"],
    [
      "google",
      undefined,
      "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
      "x-goog-api-key",
    ],
    ["kimi", undefined, "https://api.moonshot.ai/v1/chat/completions", "authorization"],
    ["kimi", "anthropic", "https://api.moonshot.ai/anthropic/v1/messages", "authorization"],
    ["glm", undefined, "https://api.z.ai/api/paas/v4/chat/completions", "authorization"],
    ["deepseek", undefined, "https://api.deepseek.com/chat/completions", "authorization"],
    ["deepseek", "anthropic", "https://api.deepseek.com/anthropic/v1/messages", "x-api-key"],
    ["mistral", undefined, "https://api.mistral.ai/v1/chat/completions", "authorization"],
    ["xai", undefined, "https://api.x.ai/v1/chat/completions", "authorization"],
    ["openrouter", "anthropic", "https://openrouter.ai/api/v1/messages", "authorization"],
    ["ollama", undefined, "http://localhost:11434/v1/chat/completions", "authorization"],
  ])("%s with the protocol %s leads to %s", (preset, protocol, url, header) => {
    const found = { ...provider({ preset, protocol }), key: "k" };
    const wire = protocolOf(found);
    expect(endpoint(found, wire.request({ host: "", model: "m" }).path).href).toBe(url);
    expect(keyHeaders(found, wire)[header]).toMatch(/^(Bearer )?k$/);
  });

  test("gives way to any key beside it", async () => {
    const { config, keys } = await load(`providers:
      a: { preset: kimi }
      b: { preset: openai, base_url: "http://127.0.0.1:1/v1", key_env: OURS }
      c: { preset: xai, key_file: /keys/xai }`);
    expect(keys).toEqual(["MOONSHOT_API_KEY", "OURS"]);
    expect(config.providers.b.base_url).toBe("http://127.0.0.1:1/v1");
    expect(config.providers.c).not.toHaveProperty("key_env");
  });

  test.each([
    ["{ preset: grok }", /line 1: providers\.p\.preset: must be anthropic or openai/],
    ["{ key_env: KEY }", /providers\.p\.protocol: is required, unless there is a preset: anthropic, openai/],
    ["{ protocol: openai }", /providers\.p\.base_url: is required/],
    ["{ preset: xai, protocol: gemini }", /base_url: is required, since the preset xai has only openai/],
    ["{ presett: xai }", /Did you mean "preset"/],
    ["{ preset: xai, prices: { m: { input: 1, output: 2, cache_red: 1 } } }", /Did you mean "cache_read"/],
  ])("%s is refused with its fix", async (typed, message) => {
    await expect(load(`providers: { p: ${typed} }`)).rejects.toThrow(message);
  });
});

describe("with no providers and no routes", () => {
  test.each([{}, { ANTHROPIC_API_KEY: "k" }])("%j gives haiku and opus alone", async (env) => {
    const { config } = await load("", env);
    expect(Object.entries(config.routes).map(([name, { model, rung }]) => [name, model, rung])).toEqual([
      ["haiku", "claude-haiku-4-5", "grunt"],
      ["opus", "claude-opus-4-8", "orchestrator"],
    ]);
    expect(config.reviewers).toBeUndefined();
  });

  test("another vendor's key gives its routes, at the address that goes with the key", async () => {
    const { config, keys } = await load("", { OPENAI_API_KEY: "k", OPENAI_BASE_URL: "http://127.0.0.1:1/v1" });
    expect(Object.keys(config.routes)).toEqual(["gpt-luna", "gpt"]);
    expect(config.providers.openai.base_url).toBe("http://127.0.0.1:1/v1");
    // So that a key that is set later restarts the server.
    expect(keys).toContain("GEMINI_API_KEY");
    await expect(load("", { OPENAI_API_KEY: "k", OPENAI_BASE_URL: "here" })).rejects.toThrow("OPENAI_BASE_URL must be");
  });

  test.each(DEFAULT_KEYS)(
    "%s gives routes with a price, an identity and an agent, and no later key is used",
    async (key) => {
      const keys = DEFAULT_KEYS.slice(DEFAULT_KEYS.indexOf(key));
      const { config } = await load("", Object.fromEntries(keys.map((name) => [name, "k"])));
      const [where, ...others] = Object.values(config.providers);
      expect([where.key_env, others, Object.keys(config.routes).length]).toEqual([key, [], 2]);
      for (const { model, agent } of Object.values(config.routes)) {
        const found = [isPriced(where, model), identify(model, {}) !== undefined, PROTOCOL_OF[agent]];
        expect(found, model).toEqual([true, true, where.protocol]);
      }
    },
  );
});

describe("a price", () => {
  const used = { input: 1000, output: 100, cache_read: 10_000, cache_write_5m: 200, cache_write_1h: 30 };
  const priced = (prices) => provider({ preset: "openai", prices });

  test("that is set has a rate for each kind of token, and for long prompts", () => {
    const rates = { input: 2, output: 10, cache_read: 0.2, cache_write: 2.5, cache_write_1h: 4 };
    const at = (above) => priced({ m: { ...rates, long_context: { above, input: 4, output: 15, cache_read: 0.4 } } });
    expect(priceOf(at(11_230), "m", used)).toBe(2000 + 1000 + 2000 + 500 + 120);
    expect(priceOf(at(11_229), "m", used)).toBe(4000 + 1500 + 4000 + 230 * 4);
    expect(priceOf(priced({ m: { input: 2, output: 10 } }), "m", used)).toBe(11_230 * 2 + 1000);
  });

  test("that is set holds for the dated name and for an alias, but not for another model", () => {
    const own = priced({ "gpt-5.5": { input: 1, output: 1 }, fast: { input: 2, output: 2 } });
    const tokens = { ...NO_TOKENS, output: 100 };
    expect(costOf(own, "gpt-5.5", ["gpt-5.5-2026-04-23"], tokens)).toBe(100);
    expect(costOf(own, "fast", ["gpt-5.4"], tokens)).toBe(200);
    expect(costOf(own, "gpt-5.5", ["gpt-5.4"], tokens)).toBe(1500);
    expect(priceOf(own, "constructor", tokens)).toBeNull();
  });

  test("is reserved at the rate of plain input where a cache write costs less", () => {
    const own = priced({ m: { input: 2, output: 10, cache_write: 0 } });
    expect(mostCostOf(own, "m", { ...NO_TOKENS, cache_write_5m: 1000, output: 10 })).toBe(2100);
  });

  test("is nothing at Ollama, unless the model runs in its cloud", () => {
    expect(priceOf(provider({ preset: "ollama" }), "gpt-oss:20b", used)).toBe(0);
    expect(priceOf(provider({ preset: "ollama" }), "home-made:cloud", used)).toBeNull();
    expect(priceOf(provider({ preset: "ollama", key_env: "KEY" }), "home-made", used)).toBeNull();
  });
});

describe("a limit", () => {
  const NOW = Date.parse("2026-03-01T12:00:00Z");
  const says = (message, more = {}) => ({ error: { message, ...more } });
  const slow = says("Slow down.");
  const wait = (seconds) => ({ seconds, spent: false });
  const SPENT = { seconds: undefined, spent: true };
  const bucket = (reset, left, at) => ({ [reset]: at, [reset.replace("reset", "remaining")]: left });

  test.each([
    ["Retry-After in seconds", 429, { "retry-after": "7", "x-ratelimit-reset-tokens": "1s" }, slow, wait(7)],
    ["Retry-After as a date", 429, { "retry-after": "Sun, 01 Mar 2026 12:01:30 GMT" }, slow, wait(90)],
    ["Retry-After in milliseconds", 429, { "retry-after-ms": "250", "retry-after": "1" }, slow, wait(0.25)],
    [
      "no time that can be read",
      429,
      { "retry-after": "soon 1", "x-ratelimit-reset-tokens": "0" },
      slow,
      wait(undefined),
    ],
    [
      "OpenAI's resets",
      429,
      { ...bucket("x-ratelimit-reset-requests", "0", "6m0.5s"), ...bucket("x-ratelimit-reset-tokens", "9", "1h") },
      slow,
      wait(360.5),
    ],
    [
      "OpenAI's resets, with some of each left",
      429,
      { ...bucket("x-ratelimit-reset-requests", "9", "1h"), ...bucket("x-ratelimit-reset-tokens", "9", "500ms") },
      slow,
      wait(0.5),
    ],
    ["OpenAI's words", 429, {}, says("Limit 10000. Please try again in 1m1.5s. Visit us."), wait(61.5)],
    ["milliseconds in words", 429, {}, says("Try again in 500 milliseconds."), wait(0.5)],
    ["several units in words", 429, {}, says("Try again in 1 Hour, 2 minutes and 3 secs."), wait(3723)],
    ["a word that only starts like a unit", 429, { "x-ratelimit-reset": "9" }, says("Try again in 1 month."), wait(9)],
    [
      "Anthropic's resets",
      429,
      bucket("anthropic-ratelimit-input-tokens-reset", "0", "2026-03-01T12:00:20Z"),
      slow,
      wait(20),
    ],
    ["OpenRouter's reset", 429, { "x-ratelimit-reset": String(NOW + 30_000) }, slow, wait(30)],
    ["a reset in Unix seconds", 429, { "x-ratelimit-reset": String(NOW / 1000 + 5) }, slow, wait(5)],
    [
      "Google's RetryInfo",
      429,
      {},
      [says("You exceeded your current quota.", { details: [{ retryDelay: "37s" }] })],
      wait(37),
    ],
    [
      "Google's daily quota",
      429,
      {},
      says("No.", { details: [{ violations: [{ quotaId: "RequestsPerDay" }] }] }),
      SPENT,
    ],
    ["OpenAI's quota", 429, {}, says("No.", { code: "insufficient_quota" }), SPENT],
    ["Kimi's quota", 429, {}, says("No.", { type: "exceeded_current_quota_error" }), SPENT],
    ["GLM's quota", 429, {}, says("Weekly/Monthly Limit Exhausted.", { code: "1310" }), SPENT],
    ["DeepSeek's balance", 402, {}, says("Insufficient Balance"), SPENT],
    ["xAI's credit", 403, {}, { error: "Your team has reached its monthly spending limit." }, SPENT],
    ["Anthropic's credit", 400, {}, says("Your credit balance is too low."), SPENT],
    ["Anthropic's spend limit", 400, {}, says("You have reached your specified API usage limits."), SPENT],
    ["an error within a stream", 200, {}, says("Try again in 2s.", { code: "rate_limit_exceeded" }), wait(2)],
    ["a request's own words, quoted", 400, {}, says("insufficient_quota: Extra inputs are not permitted"), undefined],
    ["an outage", 503, { "retry-after": "5" }, slow, undefined],
  ])("is read from %s", (_, status, headers, body, limit) => {
    vi.setSystemTime(NOW);
    expect(limitOf(status, headers, errorOf(JSON.stringify(body)))).toEqual(limit);
  });
});
