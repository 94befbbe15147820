import { ServerConfig } from "../../proto/config.js";
import { HttpUrl } from "../../proto/network.js";
import { PRESETS, type PresetName } from "../../proto/presets.js";
import { PROTOCOL_OF, type AgentName } from "../../proto/route.js";
import { Failure } from "../../proto/status.js";
import { variable } from "../home.js";

// The providers and routes of a server whose configuration lists none.

export interface Defaults {
  preset: PresetName;
  agent: AgentName;
  /** The variable by which the vendor's own tools are sent elsewhere. The key may belong to that address. */
  urlVariable?: string;
  /** Each is a route's name and its model. */
  grunt: [string, string];
  orchestrator: [string, string];
}

const ANTHROPIC: Defaults = {
  preset: "anthropic",
  agent: "claude-code",
  urlVariable: "ANTHROPIC_BASE_URL",
  grunt: ["haiku", "claude-haiku-4-5"],
  orchestrator: ["opus", "claude-opus-4-8"],
};

export const DEFAULTS: Defaults[] = [
  ANTHROPIC,
  {
    preset: "openai",
    agent: "codex",
    urlVariable: "OPENAI_BASE_URL",
    grunt: ["gpt-luna", "gpt-6-luna"],
    orchestrator: ["gpt", "gpt-5.5"],
  },
  {
    preset: "google",
    agent: "gemini",
    urlVariable: "GOOGLE_GEMINI_BASE_URL",
    grunt: ["gemini-flash", "gemini-3.8-flash"],
    orchestrator: ["gemini-pro", "gemini-3.1-pro-preview"],
  },
  { preset: "kimi", agent: "claude-code", grunt: ["kimi-code", "kimi-k2.7-code"], orchestrator: ["kimi", "kimi-k3"] },
  { preset: "glm", agent: "claude-code", grunt: ["glm-flash", "glm-5.3-flash"], orchestrator: ["glm", "glm-5.3"] },
  {
    preset: "deepseek",
    agent: "claude-code",
    grunt: ["deepseek-flash", "deepseek-v4-flash"],
    orchestrator: ["deepseek-pro", "deepseek-v4-pro"],
  },
  {
    preset: "mistral",
    agent: "qwen",
    grunt: ["mistral-small", "mistral-small-2603"],
    orchestrator: ["mistral-large", "mistral-large-2512"],
  },
  { preset: "xai", agent: "qwen", grunt: ["grok-build", "grok-build-0.1"], orchestrator: ["grok", "grok-4.7"] },
  {
    preset: "openrouter",
    agent: "claude-code",
    grunt: ["openrouter-haiku", "anthropic/claude-haiku-4.5"],
    orchestrator: ["openrouter-opus", "anthropic/claude-opus-4.8"],
  },
];

export const DEFAULT_KEYS = DEFAULTS.flatMap(({ preset }) => PRESETS[preset].key_env ?? []);
export const DEFAULT_URLS = DEFAULTS.flatMap(({ urlVariable }) => urlVariable ?? []);

/**
 * Two routes for the first key that is set, so that a key kept for some other tool never receives code. With none they
 * are Anthropic's, so that a task names a key to set.
 */
export function addDefaultRoutes(config: ServerConfig): void {
  const chosen = DEFAULTS.find(({ preset }) => variable(PRESETS[preset].key_env ?? "") !== undefined) ?? ANTHROPIC;
  const { providers, routes } = ServerConfig.parse({
    providers: { [chosen.preset]: providerOf(chosen) },
    routes: Object.fromEntries(routesOf(chosen)),
  });
  Object.assign(config, { providers, routes });
}

export function providerOf({ preset, agent, urlVariable }: Defaults): object {
  const base_url = urlVariable && variable(urlVariable);
  if (base_url && !HttpUrl.safeParse(base_url).success) {
    throw new Failure("needs_context", `${urlVariable} must be an http or https URL.`);
  }
  return { preset, protocol: PROTOCOL_OF[agent], base_url };
}

export function routesOf({ preset: provider, agent, grunt, orchestrator }: Defaults): [string, object][] {
  return Object.entries({ grunt, orchestrator }).map(([rung, [name, model]]) => [
    name,
    { provider, model, agent, rung },
  ]);
}
