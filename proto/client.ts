import type { Agent, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { createParser } from "eventsource-parser";
import type * as z from "zod";
import { Done, LiveEvent, OUTAGE_HEADER, Problem } from "./api.js";
import { handshakeRemedy, privateAuthority, usualAuthorities } from "./authorities.js";
import { checkCleartext } from "./cleartext.js";
import { send, textOf, type HttpRequest } from "./http.js";
import { parseJson } from "./json.js";
import { causeOf, Failure, messageOf } from "./status.js";
import { clip } from "./text.js";

export interface Endpoint {
  url: string;
  token: string;
  /** Send the token over http to another machine, as COUNTERSIGN_ALLOW_CLEARTEXT=1 does. */
  allowCleartext?: boolean;
  /** A private certificate authority, as PEM. It is trusted besides the usual ones and COUNTERSIGN_CA_FILE. */
  ca?: string;
  /** What to do if the token is refused. The server's own advice cannot know where it came from. */
  renewal?: string;
}

/** The control plane gave no answer, so the request may or may not have taken effect. */
export class Unreachable extends Failure {
  constructor(url: string, cause: unknown) {
    const remedy = handshakeRemedy(cause);
    const next = remedy === undefined ? "" : `\nNext: ${remedy}`;
    super("transport_error", `The Countersign server at ${url} did not answer: ${messageOf(cause).trim()}.${next}`);
  }
}

/** The server answers, but has no database or no disk for now. */
export class Outage extends Failure {}

/** True for a failure that may pass: the server did not answer, or failed for a reason of its own. */
export function isPassing(error: unknown): error is Failure {
  return error instanceof Unreachable || (error instanceof Failure && error.details.retry === true);
}

/** Refuses an endpoint whose token would cross the network in the clear, unless that is allowed. */
export function checkEndpoint(endpoint: Endpoint, url = new URL(endpoint.url)): void {
  if (url.protocol !== "https:") checkCleartext(url, endpoint, "use the server's https URL");
}

const agents = new Map<string | undefined, Promise<Agent | undefined>>();

/** Kept, since parsing the authorities takes longer than most requests. */
function agentTrusting(ca: string | undefined): Promise<Agent | undefined> {
  const create = async (): Promise<Agent | undefined> => {
    const own = [ca, privateAuthority()].filter((pem) => pem !== undefined);
    if (own.length === 0) return undefined;
    const [https, tls, usual] = await Promise.all([import("node:https"), import("node:tls"), usualAuthorities()]);
    const secureContext = tls.createSecureContext({ ca: [...usual, ...own] });
    return new https.Agent({ keepAlive: true, timeout: 5000, secureContext });
  };
  const agent = agents.get(ca) ?? create();
  agents.set(ca, agent);
  return agent;
}

/** A reply that is not ours, such as a proxy's, in one line. */
function gistOf({ headers, statusMessage = "" }: IncomingMessage, body: string): string {
  const page = /^\s*</.test(body) || body.trim() === "";
  const gist = headers.location ? `redirect to ${headers.location}` : page ? statusMessage : body;
  return clip(gist.replace(/\s+/g, " "), 200);
}

export class Client {
  constructor(
    private readonly endpoint: Endpoint,
    private readonly headers: OutgoingHttpHeaders = {},
  ) {}

  with(headers: OutgoingHttpHeaders): Client {
    return new Client(this.endpoint, { ...this.headers, ...headers });
  }

  as(token: string): Client {
    return new Client({ ...this.endpoint, token }, this.headers);
  }

  /** Returns the reply whatever its status. */
  async raw(path: string, request: Partial<HttpRequest> = {}): Promise<IncomingMessage> {
    const { url, token } = this.endpoint;
    const headers = { ...request.headers, ...this.headers, authorization: `Bearer ${token}` };
    try {
      const target = new URL(`${url.replace(/\/+$/, "")}/v1${path}`);
      checkEndpoint(this.endpoint, target);
      const agent = target.protocol === "https:" ? await agentTrusting(this.endpoint.ca) : undefined;
      return await send(target, { method: "GET", agent, ...request, headers });
    } catch (error) {
      request.signal?.throwIfAborted();
      throw error instanceof Failure ? error : new Unreachable(url, error);
    }
  }

  async stream(path: string, request: Partial<HttpRequest> = {}): Promise<IncomingMessage> {
    const reply = await this.raw(path, request);
    const code = reply.statusCode ?? 0;
    if (code >= 200 && code < 300) return reply;
    const body = await textOf(reply).catch(() => "");
    const problem = Problem.safeParse(parseJson(body));
    if (!problem.success || problem.data.status === "ok") {
      throw new Unreachable(this.endpoint.url, `HTTP ${String(code)} ${gistOf(reply, body)}`);
    }
    const { status, message, ...details } = problem.data;
    if (reply.headers[OUTAGE_HEADER]) throw new Outage(status, message, details);
    const older = code === 404 && message.startsWith("This server has no ");
    const next = older ? "upgrade the server to this release" : code === 401 ? this.endpoint.renewal : undefined;
    throw new Failure(status, next ? `${causeOf({ message })}\nNext: ${next}` : message, details);
  }

  get<T extends z.ZodType>(path: string, schema: T, signal?: AbortSignal): Promise<z.output<T>> {
    return this.json(path, schema, { signal });
  }

  post<T extends z.ZodType>(path: string, body: object, schema: T): Promise<z.output<T>> {
    const headers = { "content-type": "application/json" };
    return this.json(path, schema, { method: "POST", headers, body: Buffer.from(JSON.stringify(body)) });
  }

  async upload(path: string, body: HttpRequest["body"]): Promise<void> {
    await this.exchange(path, body, Done);
  }

  /** Bytes out, and JSON back. */
  exchange<T extends z.ZodType>(
    path: string,
    body: HttpRequest["body"],
    schema: T,
    signal?: AbortSignal,
  ): Promise<z.output<T>> {
    const headers = { "content-type": "application/octet-stream" };
    return this.json(path, schema, { method: "POST", headers, body, signal });
  }

  /** Skips events of a type that a later release added. */
  async *events(path: string, signal?: AbortSignal): AsyncGenerator<LiveEvent> {
    const reply = await this.stream(path, { signal });
    const received: string[] = [];
    const parser = createParser({ onEvent: ({ data }) => received.push(data) });
    try {
      for await (const chunk of reply.setEncoding("utf8")) {
        parser.feed(chunk as string);
        for (const data of received.splice(0)) {
          const event = LiveEvent.safeParse(parseJson(data));
          if (event.success) yield event.data;
        }
      }
    } catch (error) {
      throw new Unreachable(this.endpoint.url, error);
    }
  }

  private async json<T extends z.ZodType>(
    path: string,
    schema: T,
    request: Partial<HttpRequest>,
  ): Promise<z.output<T>> {
    const reply = await this.stream(path, request);
    const body = await textOf(reply).catch((error: unknown) => {
      throw new Unreachable(this.endpoint.url, error);
    });
    const parsed = schema.safeParse(parseJson(body));
    if (parsed.success) return parsed.data;
    throw new Failure("transport_error", `${this.endpoint.url} gave a reply that this release cannot read.`);
  }
}
