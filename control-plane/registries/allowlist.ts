import { matchesHost } from "../../proto/network.js";
import type { RegistryConfig, SetupConfig, SetupSettings } from "../../proto/registries.js";

/** The public registries, under the names by which a mirror takes their place. */
const PUBLIC: Record<string, { urls: string[]; downloads: string[] }> = {
  npm: { urls: ["https://registry.npmjs.org/", "https://registry.yarnpkg.com/"], downloads: [] },
  pypi: { urls: ["https://pypi.org/simple/"], downloads: ["files.pythonhosted.org"] },
  cargo: { urls: ["https://index.crates.io/"], downloads: ["static.crates.io"] },
  go: { urls: ["https://proxy.golang.org/"], downloads: ["sum.golang.org"] },
};

/** For Dockerfiles, and for the headers that native Node modules are built against. */
const SYSTEM_HOSTS = [
  "deb.debian.org",
  "security.debian.org",
  "archive.ubuntu.com",
  "security.ubuntu.com",
  "ports.ubuntu.com",
  "nodejs.org",
];

export interface Destination {
  url: URL;
  /** The mirror's pages link to files by relative paths, so the installer must know where it really is. */
  redirect: boolean;
  /** The registry whose token goes with the request. */
  registry?: [name: string, RegistryConfig];
}

/** Where a request for `asked` goes. Undefined if it may go nowhere. */
export function destinationOf({ registries, allow_hosts }: SetupConfig, asked: URL): Destination | undefined {
  const configured = Object.entries(registries).sort(([, a], [, b]) => b.url.length - a.url.length);
  const hosts = [...allow_hosts, ...SYSTEM_HOSTS, ...configured.map(([, { url }]) => new URL(url).host)];
  let [url, redirect] = [asked, false];
  for (const [name, { urls, downloads }] of Object.entries(PUBLIC)) {
    const [mirror, prefix] = [registries[name]?.url, urls.find((each) => asked.href.startsWith(each))];
    const replaced = mirror !== undefined && !urls.includes(mirror);
    if (!replaced) hosts.push(...urls.map((each) => new URL(each).host), ...downloads);
    else if (prefix) [url, redirect] = [new URL(mirror + asked.href.slice(prefix.length)), name === "pypi"];
  }
  if (!hosts.some((host) => matchesHost(host, url))) return undefined;
  const holders = configured.filter(([, each]) => each.authorization ?? each.token_env ?? each.token_file);
  // Python's and Cargo's registries keep their files beside their index.
  const registry = holders.find(([, each]) =>
    url.href.startsWith(each.url.replace(/(?<=[^/]\/)\+?(simple|index)\/$/, "")),
  );
  return { url, redirect, registry };
}

export function setupSettings({ registries, allow_hosts, timeout_seconds }: SetupConfig): SetupSettings {
  const scopes = Object.entries(registries).flatMap(([name, { url }]): [string, string][] =>
    name.startsWith("@") ? [[name, url]] : [],
  );
  return { timeout_seconds, allow_hosts, scopes: Object.fromEntries(scopes) };
}
