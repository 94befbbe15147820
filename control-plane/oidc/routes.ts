import type { FastifyReply, FastifyRequest } from "fastify";
import * as z from "zod";
import { isLoopback } from "../../proto/loopback.js";
import type { OidcConfig } from "../../proto/oidc-config.js";
import { messageOf } from "../../proto/status.js";
import { clip } from "../../proto/text.js";
import { originOf } from "../auth/browser.js";
import { requirePrivacy, startSession } from "../auth/sessions.js";
import type { Api, Services } from "../services.js";
import { admit } from "./accounts.js";
import { keepFlow, newFlow, takeFlow } from "./flow.js";
import { loginRoutes } from "./logins.js";
import { Refusal } from "./refusal.js";

const START = "/v1/oidc/start";
const CALLBACK = "/v1/oidc/callback";
const config = { access: "public" } as const;

export function oidcRoutes(api: Api, services: Services): void {
  loginRoutes(api, services);

  api.get(
    START,
    {
      config,
      schema: {
        summary: "Send a browser to the identity provider",
        querystring: z.object({
          next: z.string().default("/").describe("The path on this server to come back to"),
          moved: z.string().optional().describe("Set by the server, once it has sent the browser to public_url"),
        }),
      },
    },
    (request, reply) =>
      redirect(services, request, reply, async (oidc, origin) => {
        const flow = newFlow(request.query.next);
        // The cookie must be set where the provider sends the browser back. Only once, since a proxy may change Host.
        if (new URL(origin).hostname !== request.hostname && request.query.moved === undefined) {
          return `${origin}${START}?${new URLSearchParams({ next: flow.next, moved: "1" }).toString()}`;
        }
        requirePrivacy(services, request);
        const { authorizationUrl } = await import("./provider.js");
        const url = await authorizationUrl(services.outbound, oidc, flow, origin + CALLBACK);
        keepFlow(services.config, request, reply, flow);
        return url.href;
      }),
  );

  api.get(
    CALLBACK,
    { config, schema: { summary: "Where the identity provider sends a browser back, to be signed in" } },
    (request, reply) =>
      redirect(services, request, reply, async (oidc, origin) => {
        const url = new URL(CALLBACK + new URL(request.url, origin).search, origin);
        const flow = takeFlow(services.config, request, reply, url.searchParams.get("state") ?? "");
        const { redeem } = await import("./provider.js");
        const identity = await redeem(services.outbound, oidc, flow, url);
        await startSession(services, request, reply, await admit(services.db, oidc, identity));
        return flow.next;
      }),
  );
}

/** To where the step says, or to the console with a failure's code. */
async function redirect(
  { config, configPath, log }: Services,
  request: FastifyRequest,
  reply: FastifyReply,
  step: (oidc: OidcConfig, origin: string) => Promise<string>,
): Promise<FastifyReply> {
  let target: string;
  try {
    if (!config.oidc) throw new Refusal("failed", `${configPath} has no oidc.`);
    if (config.public_url === undefined && !isLoopback(request.hostname)) {
      throw new Refusal("failed", `Off loopback, oidc needs public_url in ${configPath}.`);
    }
    target = await step(config.oidc, originOf(config, request));
  } catch (error) {
    const code = error instanceof Refusal ? error.code : "failed";
    log.warn({ sign_in_error: code }, `A sign-in failed. ${clip(causes(error), 2000)}`);
    target = `/?sign_in_error=${code}`;
  }
  return reply.redirect(target, 303);
}

/** The library's own message is general, and its causes say what went wrong. */
function causes(error: unknown): string {
  const cause = error instanceof Error ? error.cause : undefined;
  if (cause instanceof Response) return `${messageOf(error)}: HTTP ${String(cause.status)}`;
  if (!(cause instanceof Error)) return messageOf(error);
  // The library wraps every error of ours in these words.
  return messageOf(error) === "something went wrong" ? causes(cause) : `${messageOf(error)}: ${causes(cause)}`;
}
