import type { ForgeHost } from "../../proto/forge.js";
import { parseGitUrl, type GitUrl } from "../../proto/git-url.js";
import { Failure } from "../../proto/status.js";
import type { Settings } from "../services.js";

/** A repository on a host that the configuration lists. The server reaches no other. */
export interface Location extends GitUrl {
  host: ForgeHost;
  /** Its path below the host's URL, with no `.git`. */
  project: string;
}

export function isHttp({ protocol }: URL): boolean {
  return protocol === "https:" || protocol === "http:";
}

export function locate({ config, configPath }: Settings, typed: string): Location {
  const parsed = parseGitUrl(typed);
  if ("problem" in parsed) throw new Failure("needs_context", `A repository's URL ${parsed.problem}.`);
  const hosts = config.forges.hosts.toSorted((a, b) => b.url.length - a.url.length);
  const location = [parsed, ...overHttp(hosts, parsed.url)]
    .flatMap((candidate) => hosts.flatMap((host) => within(host, candidate) ?? []))
    .at(0);
  if (location) return location;
  const { protocol, host, pathname } = parsed.url;
  const root = `${protocol}//${host || pathname.replace(/\/[^/]*$/, "")}`;
  const kinds = isHttp(parsed.url) ? "; for pull requests, the kind is github, gitlab or gitea" : "";
  const listed = hosts.map(({ url }) => url).join(", ") || "nothing";
  throw new Failure(
    "needs_context",
    `${parsed.address} is not below any of forges.hosts, which lists ${listed}.\nNext: add { url: "${root}", kind: git } to forges.hosts in ${configPath}${kinds}`,
  );
}

/** People and `.gitmodules` often name a forge by its ssh address, where a token is of no use. */
function overHttp(hosts: ForgeHost[], { protocol, hostname, pathname }: URL): GitUrl[] {
  if (protocol !== "ssh:" && protocol !== "git:") return [];
  return hosts
    .filter((host) => host.url.startsWith("http") && new URL(host.url).hostname === hostname)
    .map((host) => ({ url: new URL(host.url + pathname), address: host.url + pathname }));
}

function within(host: ForgeHost, { url, address }: GitUrl): Location | undefined {
  const root = new URL(`${host.url}/`);
  const sameServer = url.protocol === root.protocol && url.host === root.host;
  if (!sameServer || !["", url.username].includes(root.username)) return undefined;
  const project = url.pathname.slice(root.pathname.length).replace(/\.git$/, "");
  if (!url.pathname.startsWith(root.pathname) || project === "") return undefined;
  if (host.kind === "git") return { url, address, host, project };
  // Without the suffix, some forges answer with a redirect.
  const full = `${host.url}/${project}.git`;
  return { url: new URL(full), address: full, host, project };
}
