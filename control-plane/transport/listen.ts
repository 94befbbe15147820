import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { isIPv6, type AddressInfo, type Socket } from "node:net";
import { isLoopback } from "../../proto/loopback.js";
import { codeOf, Failure } from "../../proto/status.js";
import type { Api } from "../services.js";
import type { Certificate } from "./certificate.js";
import { limitTime, TIMEOUTS } from "./timeouts.js";

const LOOPBACK = "127.0.0.1";

export interface Addresses {
  /** Where it was asked to listen. */
  url: string;
  /** Plain HTTP on loopback, for this machine's commands, the embedded runner and `/mcp`. */
  localUrl: string;
}

/** Closing `api` closes all that this opens. */
export async function listen(
  api: Api,
  { host, port }: { host: string; port: number },
  certificate: Certificate | undefined,
): Promise<Addresses> {
  const reachable = ["0.0.0.0", "::"].includes(host) ? LOOPBACK : host;
  limitTime(api.server);
  try {
    if (!certificate && isLoopback(reachable)) {
      await api.listen({ host, port });
      const url = urlOf("http", reachable, api.server);
      return { url, localUrl: url };
    }
    const outer = createOuterServer(api, certificate);
    await api.ready();
    await once(outer.listen({ host, port }), "listening");
    await api.listen({ host: LOOPBACK, port: 0 });
    return {
      url: certificate ? urlOf("https", certificate.nameFor(reachable), outer) : urlOf("http", host, outer),
      localUrl: urlOf("http", LOOPBACK, api.server),
    };
  } catch (error) {
    const code = codeOf(error) ?? "";
    if (!["EADDRINUSE", "EACCES", "EADDRNOTAVAIL", "ENOTFOUND"].includes(code)) throw error;
    throw new Failure(
      "needs_context",
      `Cannot listen on ${host}:${String(port)} (${code}). Choose another --host or --port.`,
    );
  }
}

function createOuterServer(api: Api, certificate: Certificate | undefined): Server {
  const route: RequestListener = (request, response) => {
    api.routing(request, response);
  };
  const server = certificate ? createRenewingServer(api, certificate, route) : createServer(route);
  limitTime(server);
  // closeAllConnections would miss one that is still in its handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  api.addHook("preClose", async () => {
    const closed = once(server.close(), "close");
    for (const socket of sockets) socket.destroy();
    await closed;
  });
  return server;
}

function createRenewingServer(api: Api, certificate: Certificate, route: RequestListener): Server {
  const warn = (message: string): void => {
    api.log.warn(message);
  };
  const expiry = certificate.expiry();
  if (expiry < new Date()) warn(`The certificate in tls.cert_file expired at ${expiry.toISOString()}.`);
  const server = createTlsServer({ ...certificate.pair, handshakeTimeout: TIMEOUTS.headersMs }, route);
  // Two small reads cost less than the handshake, and see a swapped link, which a watcher would miss.
  return server.prependListener("connection", () => {
    if (certificate.renew(warn)) server.setSecureContext(certificate.pair);
  });
}

function urlOf(scheme: string, host: string, server: Server): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${String((server.address() as AddressInfo).port)}`;
}
