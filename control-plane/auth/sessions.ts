import type { FastifyReply, FastifyRequest } from "fastify";
import { Me, Session, SignInRequest, Ticket } from "../../proto/access.js";
import { Done } from "../../proto/api.js";
import { isLoopback } from "../../proto/loopback.js";
import { tokenId } from "../../proto/token.js";
import { HttpFailure } from "../errors.js";
import type { Api, Services } from "../services.js";
import { checkCsrf, cookieOptions, isSecure, originOf, sessionCookie } from "./browser.js";
import { accountKindOf, actorOf, type Principal } from "./principal.js";
import { revokeTokens } from "./revoke.js";
import { authenticate, deriveToken } from "./tokens.js";

const TICKET_SECONDS = 120;

export function sessionRoutes(api: Api, services: Services): void {
  const { db, config } = services;
  const describe = (request: FastifyRequest, reply: FastifyReply): Session => ({
    me: request.visitor ? viewMe(request.visitor) : null,
    csrf: reply.generateCsrf({
      ...cookieOptions(config, request),
      userInfo: request.visitor?.token?.sha256 ?? "nobody",
    }),
    oidc: config.oidc ? { name: config.oidc.name } : null,
  });

  api.get(
    "/v1/me",
    { config: { access: "caller" }, schema: { summary: "Whom the token names, and its roles", response: { 200: Me } } },
    ({ principal }) => viewMe(principal),
  );

  api.get(
    "/v1/session",
    {
      config: { access: "public" },
      schema: { summary: "Who is signed in, and how to sign in", response: { 200: Session } },
    },
    describe,
  );

  api.post(
    "/v1/session",
    {
      config: { access: "public" },
      bodyLimit: 1024,
      schema: { summary: "Sign a browser in, by a token or a ticket", body: SignInRequest, response: { 200: Session } },
    },
    async (request, reply) => {
      await checkCsrf(request, reply);
      const holder = await authenticate(db, request.body.token, ["api", "ticket"]);
      const spent =
        holder?.token?.use === "ticket" &&
        (await db.token.deleteMany({ where: { sha256: holder.token.sha256 } })).count === 0;
      if (!holder || spent) {
        throw new HttpFailure(401, "The server does not know this token, or it has expired or been revoked.");
      }
      if (holder.kind !== "user") {
        throw new HttpFailure(
          403,
          `Only people sign in, and this is the token of the ${accountKindOf(holder)} ${holder.name}.`,
        );
      }
      await startSession(services, request, reply, holder);
      return describe(request, reply);
    },
  );

  api.post(
    "/v1/session/end",
    {
      config: { access: "caller" },
      schema: { summary: "Revoke the session or token that asks", response: { 200: Done } },
    },
    async (request, reply) => {
      const { principal } = request;
      const { name, options } = sessionCookie(config, request);
      await revokeTokens(
        services,
        { sha256: principal.token?.sha256 ?? "" },
        { type: "signed_out", data: { by: actorOf(principal) } },
      );
      reply.clearCookie(name, options);
      return { status: "ok" as const };
    },
  );

  api.post(
    "/v1/tickets",
    {
      config: { access: "caller" },
      schema: { summary: "A link that signs one browser in, for two minutes", response: { 200: Ticket } },
    },
    async (request) => {
      const { principal } = request;
      if (principal.kind !== "user" || principal.fingerprint !== undefined || principal.token?.use !== "api") {
        throw new HttpFailure(403, "Only a person's API token can sign a browser in.");
      }
      const { token } = await deriveToken(db, principal, { use: "ticket", seconds: TICKET_SECONDS });
      // A fragment reaches no log.
      return { url: `${originOf(config, request)}/#ticket=${token}` };
    },
  );
}

/** Throws where a cookie would cross a network in the clear. */
export function requirePrivacy({ config, configPath }: Services, request: FastifyRequest): void {
  if (isSecure(config, request) || isLoopback(request.hostname) || config.tls.allow_cleartext) return;
  const next = `in ${configPath}, set tls.cert_file and tls.key_file, or an https public_url behind a proxy; on a private network, tls.allow_cleartext`;
  throw new HttpFailure(403, `A session over plain HTTP could be read on its way.\nNext: ${next}`);
}

export async function startSession(
  services: Services,
  request: FastifyRequest,
  reply: FastifyReply,
  holder: Principal,
): Promise<void> {
  const { db, config } = services;
  requirePrivacy(services, request);
  const { token, expiresAt } = await deriveToken(db, holder, { use: "session", seconds: config.access.session });
  const { name, options } = sessionCookie(config, request);
  reply.setCookie(name, token, { ...options, expires: expiresAt ?? undefined });
  request.visitor = await authenticate(db, token, ["session"]);
}

function viewMe(principal: Principal): Me {
  const { name, grants, admin, token } = principal;
  const expires_at = token?.expiresAt?.toISOString() ?? null;
  return { kind: accountKindOf(principal), name, grants, admin, token: tokenId(token?.sha256 ?? ""), expires_at };
}
