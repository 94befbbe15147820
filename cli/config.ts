import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { ServerConfig } from "../proto/config.js";
import { readDocument } from "../proto/document.js";
import { addDefaultRoutes, DEFAULT_KEYS, DEFAULT_URLS } from "./config/default-routes.js";
import { readUserSettings } from "./config/user-settings.js";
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
  const config: ServerConfig =
    flag !== undefined || existsSync(path) ? await readDocument(path, ServerConfig) : ServerConfig.parse({});
  const bare = Object.keys({ ...config.providers, ...config.routes }).length === 0;
  if (bare) addDefaultRoutes(config);
  const locate = (file: string): string => resolve(dirname(path), file.replace(/^~(?=\/)/, homedir()));
  const user = readUserSettings({ embedded: variable("COUNTERSIGN_NATS_URL") === undefined });
  const [providers, registries] = [Object.values(config.providers), Object.values(config.setup.registries)];
  for (const provider of providers) provider.key_file &&= locate(provider.key_file);
  for (const registry of registries) registry.token_file &&= locate(registry.token_file);
  if (config.oidc) config.oidc.client_secret_file &&= locate(config.oidc.client_secret_file);
  config.network = { ...user.network, ...config.network };
  config.network.ca_file &&= locate(config.network.ca_file);
  config.setup.registries = { ...user.registries, ...config.setup.registries };

  const keys = [
    ...(bare ? DEFAULT_KEYS : providers.map(({ key_env }) => key_env)),
    ...registries.map(({ token_env }) => token_env),
    ...[...Object.values(config.triggers), ...Object.values(config.webhooks)].map(({ secret_env }) => secret_env),
    config.oidc?.client_secret_env,
  ];
  return {
    config,
    path,
    keys: [...keys.flatMap((name) => name ?? []), ...user.keys],
    variables: [...(bare ? DEFAULT_URLS : []), ...user.variables],
  };
}
