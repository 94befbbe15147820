import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { Registry } from "prom-client";
import { codeOf, Failure, messageOf } from "../status.js";
import type { Readiness } from "./readiness.js";

export const LISTEN_VARIABLE = "COUNTERSIGN_TELEMETRY_LISTEN";

interface Answer {
  code: number;
  body: string;
  type?: string;
}

export function parseAddress(address: string): { host: string; port: number } {
  const [, bracketed, plain, digits] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(address) ?? [];
  const [host, port] = [bracketed ?? plain, Number(digits)];
  if (host !== undefined && port >= 1 && port <= 65_535) return { host, port };
  throw new Failure(
    "needs_context",
    `${LISTEN_VARIABLE} must be a host and a port, such as 127.0.0.1:9464 or [::]:9464, not "${address}".`,
  );
}

/** It takes no token, so no answer may hold more than names from the configuration, and numbers. */
export async function openListener(address: string, registry: Registry, readiness: Readiness): Promise<Server> {
  async function answer(method: string | undefined, path: string | undefined): Promise<Answer> {
    if (method !== "GET" && method !== "HEAD") return { code: 405, body: "Use GET.\n" };
    if (path === "/healthz") return { code: 200, body: "ok\n" };
    if (path === "/metrics") return { code: 200, body: await registry.metrics(), type: registry.contentType };
    if (path !== "/readyz") return { code: 404, body: "Try /healthz, /readyz or /metrics.\n" };
    const obstacles = await readiness.obstacles();
    return obstacles.length === 0 ? { code: 200, body: "ok\n" } : { code: 503, body: `${obstacles.join("\n")}\n` };
  }
  const server = createServer((request, response) => {
    void answer(request.method, request.url?.split("?")[0])
      .catch((): Answer => ({ code: 500, body: "The metrics could not be collected.\n" }))
      .then(({ code, body, type = "text/plain; charset=utf-8" }) => {
        response.writeHead(code, { "content-type": type, "cache-control": "no-store" }).end(body);
      });
  });
  await once(server.listen(parseAddress(address)), "listening").catch((error: unknown) => {
    const cause = codeOf(error) ?? messageOf(error);
    throw new Failure("needs_context", `Cannot listen on ${address} (${cause}). Set another ${LISTEN_VARIABLE}.`);
  });
  return server.unref();
}
