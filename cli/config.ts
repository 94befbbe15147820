import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { ServerConfig } from "../proto/config.js";
import { readDocument } from "../proto/document.js";
import { Failure } from "../proto/status.js";
import { homePath, variable } from "./home.js";

export interface LoadedConfig {
  config: ServerConfig;
  path: string;
  /** The variables that hold its keys, and the others on which it depends. */
  keys: string[];
  variables: string[];
}

export async function loadConfig(flag: string | undefined): Promise<LoadedConfig> {
  const path = resolve(flag ?? homePath("config.yaml"));
  const config =
    flag !== undefined || existsSync(path) ? await readDocument(path, ServerConfig) : ServerConfig.parse({});
  const bare = Object.keys({ ...config.providers, ...config.routes }).length === 0;
  if (bare) Object.assign(config, defaultRoute());
  for (const provider of Object.values(config.providers)) {
    provider.key_file &&= resolve(dirname(path), provider.key_file.replace(/^~(?=\/)/, homedir()));
  }
  const keys = Object.values(config.providers).flatMap(({ key_env }) => key_env ?? []);
  return { config, path, keys, variables: bare ? ["ANTHROPIC_BASE_URL"] : [] };
}

function defaultRoute(): Pick<ServerConfig, "providers" | "routes"> {
  const base_url = variable("ANTHROPIC_BASE_URL") ?? "https://api.anthropic.com";
  const parsed = ServerConfig.safeParse({
    providers: { anthropic: { protocol: "anthropic", base_url, key_env: "ANTHROPIC_API_KEY" } },
    routes: { haiku: { provider: "anthropic", model: "claude-haiku-4-5", agent: "claude-code", rung: "grunt" } },
  });
  if (!parsed.success) throw new Failure("needs_context", "ANTHROPIC_BASE_URL must be an http or https URL.");
  return { providers: parsed.data.providers, routes: parsed.data.routes };
}
