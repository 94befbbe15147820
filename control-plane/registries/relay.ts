import { readFileSync } from "node:fs";
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { PROBLEM_HEADER, type RegistryConfig, type RegistryProblem } from "../../proto/registries.js";
import { MAX_REGISTRY_REQUEST_MIB, readRegistryRequest } from "../../proto/registry-request.js";
import { codeOf, Failure } from "../../proto/status.js";
import { abortOnClose, pickHeaders } from "../relaying.js";
import type { Services } from "../services.js";
import { destinationOf } from "./allowlist.js";

const REQUEST_HEADERS = /^(accept(-encoding)?|content-encoding|git-protocol|if-.*|range|user-agent)$/;
const REPLY_HEADERS =
  /^(accept-ranges|cache-control|content-(type|length|encoding|range|disposition)|etag|last-modified|location|retry-after)$/;
const ANSWER_MS = 60_000;

/** Passes one of set-up's requests to a registry, if it is a read from an allowed host. */
export async function relayToRegistry(
  { config, configPath, outbound }: Services,
  { method, url: asked }: { method: string; url: URL },
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const refuse = (code: number, kind: RegistryProblem["kind"], message: string): void => {
    const problem = encodeURIComponent(JSON.stringify({ kind, message } satisfies RegistryProblem));
    response.writeHead(code, { "content-type": "text/plain", [PROBLEM_HEADER]: problem });
    response.end(`Countersign: ${message}\n`);
  };
  const destination = destinationOf(config.setup, asked);
  if (!destination) {
    refuse(
      403,
      "refused",
      `${asked.host} is not an allowed host. To allow it, add it to setup.allow_hosts in ${configPath}.`,
    );
    return;
  }
  const { url, redirect, registry } = destination;
  // Git asks for objects with a POST.
  const gitFetch = method === "POST" && url.pathname.endsWith("/git-upload-pack");
  if (method !== "GET" && method !== "HEAD" && !gitFetch) {
    refuse(403, "refused", `Set-up may only read, so its ${method} to ${url.host} was refused.`);
    return;
  }
  const { body, tooLong } = await readRegistryRequest(request);
  if (tooLong) {
    refuse(
      413,
      "refused",
      `Set-up's request to ${url.host} is over the limit of ${String(MAX_REGISTRY_REQUEST_MIB)} MiB. Have git fetch fewer refs at once, as with --single-branch.`,
    );
    return;
  }
  if (redirect) {
    response.writeHead(307, { location: url.href }).end();
    return;
  }

  const gone = abortOnClose(response);
  const timer = setTimeout(gone.abort.bind(gone), ANSWER_MS, new Error("it gave no answer within a minute"));
  let reply: IncomingMessage;
  let token: RegistryConfig["authorization"];
  try {
    token = registry && authorizationFor(...registry);
    const headers: OutgoingHttpHeaders = {
      ...pickHeaders(request.headers, REQUEST_HEADERS),
      ...(token && { authorization: token.value }),
    };
    if (gitFetch) headers["content-type"] = "application/x-git-upload-pack-request";
    reply = await outbound.send(url, { method, headers, body: gitFetch ? body : undefined, signal: gone.signal });
  } catch (error) {
    if (error instanceof Failure) refuse(403, "denied", error.message);
    else refuse(502, "unreachable", `${outbound.explain(url, gone.signal.reason ?? error)}.`);
    return;
  } finally {
    clearTimeout(timer);
  }

  const code = reply.statusCode ?? 502;
  const headers = pickHeaders(reply.headers, REPLY_HEADERS);
  if (code < 300) {
    await pipeline(reply, response.writeHead(code, headers));
    return;
  }
  // Some registries quote the request in an error or a redirect, token and all, so no such body is passed on.
  reply.resume();
  const answered = `${url.host} answered HTTP ${String(code)}`;
  const secret = token?.value.replace(/^\w+ /, "");
  if (code === 407) refuse(403, "denied", "The proxy refused its user name and password (network.proxy).");
  else if (code === 401 || code === 403) {
    const cause = token
      ? ` to the token in ${token.source}.`
      : `. If it needs a token, give one under setup.registries in ${configPath}.`;
    refuse(403, "denied", answered + cause);
  } else if (code >= 500 || code === 429) refuse(code, "unreachable", `${answered}.`);
  else if (secret && String(headers.location).includes(secret)) {
    refuse(403, "denied", `${answered}, with the token in its address.`);
  } else response.writeHead(code, headers.location ? { location: headers.location } : {}).end();
}

/** Read for every request, so that a token in a file can be rotated without a restart. */
function authorizationFor(name: string, registry: RegistryConfig): RegistryConfig["authorization"] {
  const { authorization, username, token_env, token_file = "" } = registry;
  if (authorization) return authorization;
  const source = token_env ?? token_file;
  const missing = (problem: string): Failure =>
    new Failure("needs_context", `The registry "${name}" has no token: ${source} ${problem}.`);
  let token: string | undefined;
  try {
    token = (token_env ? process.env[token_env] : readFileSync(token_file, "utf8"))?.trim();
  } catch (error) {
    throw missing(`cannot be read (${String(codeOf(error))})`);
  }
  if (!token) throw missing("is empty or not set where the server runs");
  if (username) return { value: `Basic ${Buffer.from(`${username}:${token}`).toString("base64")}`, source };
  if (!/^[!-~]+$/.test(token)) throw missing("must hold the token and nothing else");
  return { value: `Bearer ${token}`, source };
}
