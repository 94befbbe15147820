import type { IncomingMessage, ServerResponse } from "node:http";
import { isIPv6 } from "node:net";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { FINGERPRINT_HEADER } from "../../proto/api.js";
import { Client } from "../../proto/client.js";
import { createServer } from "./server.js";

/**
 * One request, by a server of its own, so that any replica can take the next. Its tools call this replica's API with
 * the request's token, and so can do nothing that its holder could not. They are given no folder.
 */
export async function serveMcp(
  localUrl: string,
  request: IncomingMessage,
  response: ServerResponse,
  body: unknown,
): Promise<void> {
  const { headers, method, socket } = request;
  const { localAddress = "", localPort } = socket;
  const own = `${"encrypted" in socket ? "https" : "http"}://${isIPv6(localAddress) ? `[${localAddress}]` : localAddress}:${String(localPort)}`;
  // Compared with the socket's address, as a page that rebinds its name controls the Host header too.
  if (headers.origin !== undefined && headers.origin !== own) {
    refuse(response, 403, "A web page may not call /mcp. Use a client that sends no Origin header.");
    return;
  }
  if (method !== "POST") {
    refuse(response.setHeader("allow", "POST"), 405, "/mcp keeps no session, and takes only POST.");
    return;
  }

  const client = new Client({ url: localUrl, token: headers.authorization?.split(" ")[1] ?? "" });
  const server = createServer({
    fingerprint: headers[FINGERPRINT_HEADER]?.toString(),
    connect: () => Promise.resolve(client),
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  response.once("close", () => void server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response, body);
}

function refuse(response: ServerResponse, code: number, message: string): void {
  response
    .writeHead(code, { "content-type": "application/json" })
    .end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: -32_000, message } }));
}
