import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { TLSSocket } from "node:tls";
import { TARGET_HEADER } from "../../proto/api.js";
import { parseJson } from "../../proto/json.js";
import { PROBLEM_HEADER, RegistryProblem } from "../../proto/registries.js";
import { readRegistryRequest } from "../../proto/registry-request.js";
import type { Lease } from "../lease.js";
import { relayable } from "../model-calls.js";
import { PROXY_PORT, type PipeHandler } from "../sandbox/sandbox.js";
import type { Authority } from "./authority.js";

const MAX_PROBLEMS = 5;

/** The variables that send installers to the proxy, and have them trust the certificate in `caFile`. */
export function proxyEnv(caFile: string): Record<string, string> {
  const proxies = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
  ];
  const authorities = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
  ];
  return {
    ...Object.fromEntries(proxies.map((name) => [name, `http://127.0.0.1:${String(PROXY_PORT)}`])),
    ...Object.fromEntries(authorities.map((name) => [name, caFile])),
    no_proxy: "",
    NO_PROXY: "",
    NODE_USE_ENV_PROXY: "1",
    // An audit is a POST.
    npm_config_audit: "false",
    npm_config_fund: "false",
  };
}

/** An HTTP proxy for one set-up. It opens no connection itself: each request goes to the control plane. */
export class RegistryProxy {
  private readonly problems = new Map<string, RegistryProblem>();
  private readonly origins = new WeakMap<Duplex, string>();
  private readonly server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 });

  constructor(
    private readonly lease: Lease,
    readonly authority: Authority,
  ) {
    this.server.on("request", (request, response) => {
      this.relay(request, response).catch(() => response.destroy());
    });
    this.server.on("connect", (request, socket) => {
      this.openTunnel(request, socket).catch(() => socket.destroy());
    });
  }

  readonly accept: PipeHandler = (stream) => {
    stream.respond({ ":status": 200 });
    this.server.emit("connection", Duplex.from({ readable: stream, writable: stream }));
  };

  /** What the control plane refused or could not reach, and did not manage on a later try. */
  seen(): RegistryProblem[] {
    return [...new Map([...this.problems.values()].map((each) => [each.message, each])).values()].slice(
      0,
      MAX_PROBLEMS,
    );
  }

  private async openTunnel({ url = "" }: IncomingMessage, socket: Duplex): Promise<void> {
    socket.on("error", () => undefined).write("HTTP/1.1 200 OK\r\n\r\n");
    // Some installers tunnel plain HTTP too. A TLS handshake starts with 0x16.
    const first = await new Promise<Buffer>((resolve) =>
      socket.once("data", (chunk: Buffer) => {
        socket.pause().unshift(chunk);
        resolve(chunk);
      }),
    );
    const { origin, hostname } = new URL(`${first[0] === 0x16 ? "https" : "http"}://${url}`);
    const plain = Duplex.from({ readable: socket, writable: socket });
    const inner = origin.startsWith("https:")
      ? new TLSSocket(plain, { isServer: true, secureContext: await this.authority.contextFor(hostname) })
      : plain;
    this.origins.set(inner, origin);
    this.server.emit("connection", inner);
  }

  private async relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const hungUp = new AbortController();
    response.once("close", hungUp.abort.bind(hungUp));
    const target = `${String(request.method)} ${this.origins.get(request.socket) ?? ""}${String(request.url)}`;
    // One that is too long goes on too, since the control plane words every refusal.
    const { body } = await readRegistryRequest(request);
    const own = {
      "content-type": "application/octet-stream",
      "content-encoding": request.headers["content-encoding"] ?? "identity",
      [TARGET_HEADER]: target,
    };
    const reply = await this.lease.callRegistry({ ...relayable(request.headers), ...own }, body, hungUp.signal);

    const { [PROBLEM_HEADER]: header = "", ...headers } = reply.headers;
    const problem = RegistryProblem.safeParse(parseJson(decodeURIComponent(String(header)))).data;
    if (problem) this.problems.set(target, problem);
    else this.problems.delete(target);
    for (const name of ["connection", "keep-alive", "transfer-encoding"]) Reflect.deleteProperty(headers, name);
    await pipeline(reply, response.writeHead(reply.statusCode ?? 502, headers));
  }
}
