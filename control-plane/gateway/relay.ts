import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { send } from "../../proto/http.js";
import { messageOf } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { abortOnClose, pickHeaders } from "../relaying.js";
import type { Settlement } from "./calls.js";
import type { Dialect, OwnStatus } from "./dialects/dialect.js";
import { endpoint, keyHeaders, MAX_ERROR_BYTES, mayHaveArrived, tokensOfError } from "./exchange.js";
import { limitOf } from "./limits.js";
import { Meter } from "./meter.js";
import { errorOf } from "./protocols/errors.js";
import { withoutKey, type Provider } from "./providers.js";

export interface Relayed extends Settlement {
  /** Ends the reply. It is called after settling, so that an agent never finishes ahead of its bill. */
  finish: () => void;
}

export interface Outgoing {
  dialect: Dialect;
  path: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

const REPLY_HEADERS =
  /^(anthropic-ratelimit-|x-ratelimit-|retry-after|x-codex-turn-state$|(content-type|(x-)?request-id|x-should-retry|openai-model)$)/;

export function refuse(response: ServerResponse, dialect: Dialect, code: OwnStatus, message: string): void {
  const { status, body } = dialect.error(code, `Countersign: ${message}`);
  const headers = { "content-type": "application/json", "x-should-retry": String(code >= 500) };
  response.writeHead(status, headers).end(JSON.stringify(body));
}

/** Passes one call to the provider, and its reply back as it arrives. */
export async function relay(provider: Provider, request: Outgoing, response: ServerResponse): Promise<Relayed> {
  const { dialect } = request;
  const hungUp = abortOnClose(response);
  let reply: IncomingMessage;
  try {
    reply = await send(endpoint(provider, request.path), {
      method: "POST",
      headers: upstreamHeaders(request, provider),
      body: request.body,
      signal: hungUp.signal,
    });
  } catch (error) {
    const received = mayHaveArrived(error);
    const finish = (): void => {
      refuse(response, dialect, 502, "the provider did not answer");
    };
    return {
      outcome: received ? "cut" : "unreachable",
      tokens: received ? null : NO_TOKENS,
      error: messageOf(error),
      finish,
    };
  }
  return reply.statusCode === 200
    ? relayAnswer(provider, new Meter(dialect.protocol), reply, response, hungUp.signal)
    : relayError(provider, reply, response);
}

async function relayAnswer(
  provider: Provider,
  meter: Meter,
  reply: IncomingMessage,
  response: ServerResponse,
  hungUp: AbortSignal,
): Promise<Relayed> {
  response.writeHead(200, pickHeaders(reply.headers, REPLY_HEADERS));
  // Otherwise they go out with the first event, in one write.
  if (reply.readableLength === 0) response.flushHeaders();
  let broken: string | undefined;
  try {
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      meter.write(chunk);
      if (!response.write(chunk)) await once(response, "drain", { signal: hungUp });
    }
  } catch (error) {
    broken = hungUp.aborted ? "the agent hung up" : `the connection broke (${messageOf(error)})`;
  }
  meter.end(reply.headers);
  return {
    outcome: meter.complete ? "ok" : meter.error ? "provider_error" : "cut",
    httpStatus: 200,
    models: meter.models,
    tokens: meter.tokens(),
    limit: meter.error && limitOf(200, {}, meter.error),
    error: meter.complete
      ? null
      : withoutKey(meter.error?.message ?? broken ?? "it ended before its last event", provider),
    finish: () => (broken && !meter.complete ? response.destroy() : response.end()),
  };
}

async function relayError(provider: Provider, reply: IncomingMessage, response: ServerResponse): Promise<Relayed> {
  const httpStatus = reply.statusCode ?? 502;
  const body = withoutKey((await readAtMost(reply, MAX_ERROR_BYTES).catch(() => "")).toString(), provider);
  // Claude Code would retry a bad key for three minutes.
  const headers = {
    ...pickHeaders(reply.headers, REPLY_HEADERS),
    ...(httpStatus === 401 ? { "x-should-retry": "false" } : {}),
  };
  const error = errorOf(body);
  return {
    outcome: "provider_error",
    httpStatus,
    tokens: tokensOfError(httpStatus),
    error: error.message,
    limit: limitOf(httpStatus, reply.headers, error),
    finish: () => response.writeHead(httpStatus, headers).end(body),
  };
}

/** `accept-encoding` is left out, since a compressed reply could not be metered. */
function upstreamHeaders({ dialect, headers }: Outgoing, provider: Provider): OutgoingHttpHeaders {
  return {
    ...keyHeaders(provider, dialect.protocol),
    ...pickHeaders(headers, /^(user-agent|accept)$/),
    ...pickHeaders(headers, dialect.headers),
    "content-type": "application/json",
  };
}
