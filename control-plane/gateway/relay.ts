import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { send } from "../../proto/http.js";
import { codeOf, messageOf } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { downstreamHeaders, errorBody, errorMessage, Meter, upstreamHeaders } from "./anthropic.js";
import type { Settlement } from "./calls.js";
import type { Provider } from "./providers.js";

export interface Relayed extends Settlement {
  /** Ends the reply. It is called after settling, so that an agent never finishes ahead of its bill. */
  finish: () => void;
}

const MAX_ERROR_BYTES = 64 * 1024;
/** These can come after the provider has received the request, and so may have started on it. */
const MAYBE_RECEIVED = ["ECONNRESET", "ETIMEDOUT", "ABORT_ERR"];

export function refuse(response: ServerResponse, code: number, message: string): void {
  const headers = { "content-type": "application/json", "x-should-retry": String(code >= 500) };
  response
    .writeHead(code, headers)
    .end(errorBody(code >= 500 ? "api_error" : "permission_error", `Countersign: ${message}`));
}

/** Passes one call to the provider, and its reply back as it arrives. */
export async function relay(
  provider: Provider,
  request: { path: string; headers: IncomingHttpHeaders; body: Buffer },
  response: ServerResponse,
): Promise<Relayed> {
  const hungUp = new AbortController();
  if (response.destroyed) hungUp.abort();
  response.once("close", () => {
    hungUp.abort();
  });
  let reply: IncomingMessage;
  try {
    const url = new URL(provider.base_url.replace(/\/+$/, "") + request.path);
    reply = await send(url, {
      method: "POST",
      headers: upstreamHeaders(request.headers, provider.key),
      body: request.body,
      signal: hungUp.signal,
    });
  } catch (error) {
    const received = MAYBE_RECEIVED.includes(codeOf(error) ?? "");
    const finish = (): void => {
      refuse(response, 502, "the provider did not answer");
    };
    return {
      outcome: received ? "cut" : "unreachable",
      tokens: received ? null : NO_TOKENS,
      error: messageOf(error),
      finish,
    };
  }
  return reply.statusCode === 200
    ? relayAnswer(provider, reply, response, hungUp.signal)
    : relayError(provider, reply, response);
}

async function relayAnswer(
  provider: Provider,
  reply: IncomingMessage,
  response: ServerResponse,
  hungUp: AbortSignal,
): Promise<Relayed> {
  const meter = new Meter(String(reply.headers["content-type"]).includes("text/event-stream"));
  response.writeHead(200, downstreamHeaders(reply.headers)).flushHeaders();
  let broken: string | undefined;
  try {
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      meter.write(chunk);
      if (!response.write(chunk)) await once(response, "drain", { signal: hungUp });
    }
  } catch (error) {
    broken = hungUp.aborted ? "the agent hung up" : `the connection broke (${messageOf(error)})`;
  }
  meter.end();
  return {
    outcome: meter.complete ? "ok" : meter.error ? "provider_error" : "cut",
    httpStatus: 200,
    answeringModel: meter.model,
    tokens: meter.tokens(),
    error: meter.complete ? null : withoutKey(meter.error ?? broken ?? "it ended before its last event", provider),
    finish: () => (broken && !meter.complete ? response.destroy() : response.end()),
  };
}

async function relayError(provider: Provider, reply: IncomingMessage, response: ServerResponse): Promise<Relayed> {
  const httpStatus = reply.statusCode ?? 502;
  const body = withoutKey((await readAtMost(reply, MAX_ERROR_BYTES).catch(() => "")).toString(), provider);
  // Claude Code would retry a bad key for three minutes.
  const headers = { ...downstreamHeaders(reply.headers), ...(httpStatus === 401 ? { "x-should-retry": "false" } : {}) };
  return {
    outcome: "provider_error",
    httpStatus,
    tokens: NO_TOKENS,
    error: errorMessage(body),
    finish: () => response.writeHead(httpStatus, headers).end(body),
  };
}

/** Some providers quote the key that they reject. */
function withoutKey(text: string, { key }: Provider): string {
  return key ? text.replaceAll(key, "[key]") : text;
}
