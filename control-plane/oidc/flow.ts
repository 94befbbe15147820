import { randomBytes } from "node:crypto";
import type { FastifyReply, FastifyRequest } from "fastify";
import * as z from "zod";
import type { ServerConfig } from "../../proto/config.js";
import { parseJson } from "../../proto/json.js";
import { cookieOptions, isSecure } from "../auth/browser.js";
import { Refusal } from "./refusal.js";

// A sign-in under way lives in a cookie of its own. That ties it to one browser, lets any replica finish it, and gives
// a stranger nothing to fill the database with.

const FLOW_SECONDS = 900;
/** Tabs that may be signing in at once. More would crowd the request's headers. */
const MOST_FLOWS = 4;
const HERE = "http://here.invalid";

/** A path on this server, or the root in place of anything else. */
function localPath(typed: string): string {
  const url = typed.startsWith("/") ? URL.parse(typed, HERE) : null;
  const path = url?.origin === HERE ? url.href.slice(HERE.length) : "";
  return /^\/(?!\/).{0,1000}$/.test(path) ? path : "/";
}

const Flow = z.object({
  version: z.literal(1),
  state: z.string(),
  nonce: z.string(),
  verifier: z.string(),
  next: z.string().transform(localPath),
});
export type Flow = z.infer<typeof Flow>;

function prefix(config: ServerConfig, request: FastifyRequest): string {
  return `${isSecure(config, request) ? "__Host-" : ""}countersign_oidc_`;
}

export function newFlow(next: string): Flow {
  const random = (): string => randomBytes(32).toString("base64url");
  return Flow.parse({ version: 1, state: random(), nonce: random(), verifier: random(), next });
}

export function keepFlow(config: ServerConfig, request: FastifyRequest, reply: FastifyReply, flow: Flow): void {
  const [start, options] = [prefix(config, request), cookieOptions(config, request)];
  // Browsers send the oldest first.
  const earlier = Object.keys(request.cookies).filter((name) => name.startsWith(start));
  for (const name of earlier.slice(0, 1 - MOST_FLOWS)) reply.clearCookie(name, options);
  const value = Buffer.from(JSON.stringify(flow)).toString("base64url");
  reply.setCookie(start + flow.state, value, { ...options, maxAge: FLOW_SECONDS });
}

export function takeFlow(config: ServerConfig, request: FastifyRequest, reply: FastifyReply, state: string): Flow {
  const name = prefix(config, request) + state;
  const flow = Flow.safeParse(parseJson(Buffer.from(request.cookies[name] ?? "", "base64url").toString())).data;
  if (!flow) throw new Refusal("expired", "This browser began no such sign-in, has finished it, or took too long.");
  reply.clearCookie(name, cookieOptions(config, request));
  return flow;
}
