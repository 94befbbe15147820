import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { Agent as HttpAgent, type IncomingMessage } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { join } from "node:path";
import { createSecureContext, rootCertificates } from "node:tls";
import { usualBundles } from "../proto/authorities.js";
import { send, type HttpRequest } from "../proto/http.js";
import type { NetworkConfig } from "../proto/network.js";
import { codeOf, Failure, messageOf } from "../proto/status.js";

/** The way to registries and forges: through the configured proxy, trusting the configured authority. */
export class Outbound {
  private readonly agents = new Map<string, Promise<HttpAgent>>();

  constructor(
    private network: NetworkConfig,
    private readonly home: string,
  ) {}

  /** Requests in flight keep their connections. Later ones read `ca_file` again. */
  reconfigure(network: NetworkConfig): void {
    this.network = network;
    this.agents.clear();
  }

  /** Follows no redirect. The caller decides which hosts may be reached. */
  async send(url: URL, request: HttpRequest): Promise<IncomingMessage> {
    const proxy = this.proxyFor(url);
    const key = `${url.protocol} ${proxy ?? ""}`;
    const agent = this.agents.get(key) ?? this.createAgent(url.protocol === "https:", proxy);
    this.agents.set(key, agent);
    agent.catch(() => this.agents.delete(key));
    return send(url, { ...request, agent: await agent });
  }

  /** The same route and trust, for a git command that reaches `url`. */
  gitSettings(url: URL): Record<string, string> {
    const settings = { "http.proxy": this.proxyFor(url) ?? "" };
    if (this.network.ca_file === undefined && !process.env.NODE_EXTRA_CA_CERTS) return settings;
    const bundle = join(this.home, "cache", "authorities.pem");
    const text = this.authorities().join("\n");
    mkdirSync(join(this.home, "cache"), { recursive: true });
    if (!existsSync(bundle) || readFileSync(bundle, "utf8") !== text) writeFileSync(bundle, text);
    return { ...settings, "http.sslCAInfo": bundle };
  }

  /** Why a request to `url` got no answer, with the setting that is likely at fault. */
  explain(url: URL, error: unknown): string {
    const proxy = this.proxyFor(url);
    const through = proxy ? ` through the proxy ${new URL(proxy).host} (network.proxy)` : "";
    const hint = /CERT|UNABLE_TO_VERIFY/.test(codeOf(error) ?? "") ? "; for a private CA, set network.ca_file" : "";
    return `${url.host} cannot be reached${through}: ${messageOf(error)}${hint}`;
  }

  private proxyFor({ hostname, port, protocol }: URL): string | undefined {
    const direct = (this.network.no_proxy ?? []).some((entry) => {
      const [, name = "", only] = /^\*?\.?(.*?)(?::(\d+))?$/.exec(entry.toLowerCase()) ?? [];
      const named = entry === "*" || hostname === name || hostname.endsWith(`.${name}`);
      return named && (only === undefined || only === (port || (protocol === "https:" ? "443" : "80")));
    });
    return direct ? undefined : this.network.proxy;
  }

  private async createAgent(secure: boolean, proxy: string | undefined): Promise<HttpAgent> {
    // Parsing the authorities takes longer than most requests, so it is done once.
    const options = { keepAlive: true, secureContext: createSecureContext({ ca: this.authorities() }) };
    if (proxy === undefined) return secure ? new HttpsAgent(options) : new HttpAgent(options);
    if (!secure) return new (await import("http-proxy-agent")).HttpProxyAgent(proxy, options);
    const agent = new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, options);
    // Its own options are for the proxy. These are for the tunnel.
    agent.options = options;
    return agent;
  }

  private authorities(): string[] {
    const read = (file: string): string => {
      try {
        return readFileSync(file, "utf8");
      } catch (error) {
        throw new Failure("needs_context", `network.ca_file: ${file} cannot be read (${String(codeOf(error))}).`);
      }
    };
    const files = new Set([...usualBundles(), ...(this.network.ca_file ? [this.network.ca_file] : [])]);
    return [...rootCertificates, ...[...files].map(read)];
  }
}
