import { existsSync, readFileSync } from "node:fs";
import { unescape } from "node:querystring";
import { parse } from "ini";
import type { ServerConfig } from "../../proto/config.js";
import type { RegistryConfig } from "../../proto/registries.js";
import { variable } from "../home.js";
import { npmrcPath } from "../local-server.js";

// What the user has already told npm, pip, Go and their shell about the way to registries.

export interface UserSettings {
  network: ServerConfig["network"];
  registries: Record<string, RegistryConfig>;
  /** The variables that were read: those that hold tokens, and the others. */
  keys: string[];
  variables: string[];
}

/** A team's server takes only the proxy variables, since its user's npm account is not the team's. */
export function readUserSettings({ embedded }: { embedded: boolean }): UserSettings {
  const [keys, variables] = [new Set<string>(), new Set<string>()];
  const read = (...names: string[]): string | undefined => {
    for (const name of names) variables.add(name);
    return names.map(variable).find(Boolean);
  };
  const expand = (text: string): string =>
    text.replace(/\$\{(\w+)\??\}/g, (_, name: string) => {
      keys.add(name);
      return variable(name) ?? "";
    });
  const file = npmrcPath();
  const entries =
    embedded && existsSync(file) ? Object.entries(parse(readFileSync(file, "utf8").replace(/^\ufeff/, ""))) : [];
  const npmrc = new Map(
    entries.flatMap(([key, value]) => (typeof value === "string" && value ? [[expand(key), expand(value)]] : [])),
  );
  const npm = (key: string): string | undefined => {
    const name = `npm_config_${key.replace("-", "_")}`;
    return embedded ? (read(name, name.toUpperCase()) ?? npmrc.get(key)) : undefined;
  };

  const proxy = npm("https-proxy") ?? npm("proxy") ?? read("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY");
  const network = {
    proxy: proxy && URL.parse(proxy.includes("://") ? proxy : `http://${proxy}`)?.href,
    no_proxy: (npm("noproxy") ?? read("no_proxy", "NO_PROXY"))?.split(/[\s,]+/).filter(Boolean),
    ca_file: npm("cafile"),
  };
  const addresses = {
    npm: npm("registry") ?? "https://registry.npmjs.org/",
    pypi: read("PIP_INDEX_URL"),
    go: read("GOPROXY")?.split(/[,|]/)[0],
    ...Object.fromEntries(
      [...npmrc].flatMap(([key, url]) => (/^@.*:registry$/.test(key) ? [[key.slice(0, -9), url]] : [])),
    ),
    // A token can be for a registry that only a repository's own .npmrc names.
    ...Object.fromEntries(
      [...npmrc.keys()]
        .flatMap((key) => /^\/\/.*(?=:_(authToken|auth|password)$)/.exec(key)?.[0] ?? [])
        .map((address) => [address, `https:${address}`]),
    ),
  } as Record<string, string | undefined>;

  const registries: UserSettings["registries"] = {};
  for (const [name, address] of embedded ? Object.entries(addresses) : []) {
    const url = URL.parse(address ?? "");
    if (!url || !/^https?:$/.test(url.protocol)) continue;
    const inUrl = url.username && basic(unescape(url.username), unescape(url.password));
    const path = url.pathname.replace(/\/*$/, "/");
    const value = inUrl || authorizationIn(npmrc, `//${url.host}${path}`);
    const source = inUrl ? `the address of the ${name} registry` : file;
    registries[name] = { url: url.origin + path, authorization: value ? { value, source } : undefined };
  }
  return { network, registries, keys: [...keys], variables: [...variables] };
}

/** As npm does, this takes the entry for the longest part of the address. */
function authorizationIn(npmrc: Map<string, string>, address: string): string | undefined {
  for (let part = address; part.length > 2; part = part.replace(/(\/|[^/]+)$/, "")) {
    const [token, auth, user, password] = ["_authToken", "_auth", "username", "_password"].map((key) =>
      npmrc.get(`${part}:${key}`),
    );
    if (token) return `Bearer ${token}`;
    if (auth) return `Basic ${auth}`;
    if (user && password) return basic(user, Buffer.from(password, "base64").toString());
  }
  return undefined;
}

function basic(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}
