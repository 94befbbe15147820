import type { Server } from "node:http";

export const TIMEOUTS = {
  /** For a TLS handshake, and for a request's headers. */
  headersMs: 30_000,
  /** For a body that has stopped arriving. */
  silenceMs: 5 * 60_000,
  /** For a whole body, which may be a large repository on a slow line. */
  requestMs: 6 * 3_600_000,
  /** Longer than the minute for which most proxies keep a connection. */
  keepAliveMs: 72_000,
};

/** Limits only what a caller sends. A reply may be quiet for as long as a model thinks, and last as long as a task. */
export function limitTime(server: Server, timeouts = TIMEOUTS): void {
  server.headersTimeout = timeouts.headersMs;
  server.requestTimeout = timeouts.requestMs;
  server.keepAliveTimeout = timeouts.keepAliveMs;
  server.timeout = timeouts.silenceMs;
  server.prependListener("request", (request, response) => {
    // With a listener here, Node leaves the connection open.
    response.on("timeout", () => {
      const waitsForCaller = !request.complete && request.readableLength === 0;
      if (waitsForCaller) request.socket.destroy();
    });
  });
}
