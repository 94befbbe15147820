import rateLimit from "@fastify/rate-limit";
import type { FastifyRequest } from "fastify";
import { FINGERPRINT_HEADER } from "../../proto/api.js";
import { HttpFailure } from "../errors.js";
import { readDeclaration } from "../routing/identity.js";
import type { Api, Services } from "../services.js";
import { checkCsrf, guardBrowsers, sessionCookie } from "./browser.js";
import type { Principal } from "./principal.js";
import { RUNNER_TOKENS } from "./revoke.js";
import { enforce, needsPrincipal, type Access } from "./rules.js";
import { authenticate, holderOf } from "./tokens.js";

/** It saves each model call a query. Revoking a runner ends its leases, which are checked every time. */
const RUNNER_MEMORY_MS = 5000;

declare module "fastify" {
  interface FastifyContextConfig {
    access?: Access;
  }
  interface FastifyRequest {
    /** Set on every route whose rule needs one. */
    principal: Principal;
    /** Whoever the request proves to be, if anyone. */
    visitor: Principal | undefined;
  }
}

/** A route that does not say who may call it stops the server from starting. */
export async function guardRoutes(api: Api, services: Services): Promise<void> {
  const { db, config } = services;
  api.decorateRequest("principal");
  api.decorateRequest("visitor");
  api.addHook("onRoute", (route) => {
    const { access } = route.config ?? {};
    if (!access) throw new Error(`${route.url} does not declare its access`);
    route.schema = Object.assign(
      { ...route.schema },
      { "x-access": access },
      !needsPrincipal(access) && { security: [] },
    );
  });
  await guardBrowsers(api, services);

  const identify = identifier(services);
  api.addHook("onRequest", async (request) => {
    request.visitor = await identify(request);
  });
  await limitRates(api, services);
  api.addHook("onRequest", async (request, reply) => {
    const { access = "caller" } = request.routeOptions.config;
    if (!needsPrincipal(access)) return;
    const { visitor, headers } = request;
    if (!visitor) throw unknownToken(request);
    if (visitor.token?.use === "session") await checkCsrf(request, reply);
    await enforce(db, access, visitor, request);
    const declared = headers[FINGERPRINT_HEADER];
    request.principal =
      declared === undefined ? visitor : { ...visitor, fingerprint: readDeclaration(config, String(declared)) };
  });
}

/** For a reply that goes on for long: false once the token is revoked or the role is taken away. */
export async function isStillAllowed({ db }: Services, request: FastifyRequest): Promise<boolean> {
  const { access = "caller" } = request.routeOptions.config;
  const { token } = request.principal;
  const principal = token && (await holderOf(db, token.sha256, [token.use]));
  if (!principal || !needsPrincipal(access)) return false;
  return enforce(db, access, principal, request).then(
    () => true,
    () => false,
  );
}

function identifier({ db, bus, config }: Services): (request: FastifyRequest) => Promise<Principal | undefined> {
  const runners = new Map<string, { principal: Principal; until: number }>();
  bus.onSignal("revoked", RUNNER_TOKENS, () => {
    runners.clear();
  });
  return async (request) => {
    const { authorization } = request.headers;
    if (authorization === undefined) {
      const session = request.cookies[sessionCookie(config, request).name];
      return session ? authenticate(db, session, ["session"]) : undefined;
    }
    const token = /^Bearer (\S+)$/i.exec(authorization)?.[1];
    if (token === undefined) return undefined;
    const known = runners.get(token);
    if (known && known.until > Date.now()) return known.principal;
    const principal = await authenticate(db, token);
    if (principal?.kind === "runner") {
      const until = Math.min(Date.now() + RUNNER_MEMORY_MS, principal.token?.expiresAt?.getTime() ?? Infinity);
      runners.set(token, { principal, until });
    }
    return principal;
  };
}

async function limitRates(api: Api, { config }: Services): Promise<void> {
  await api.register(rateLimit, {
    global: false,
    timeWindow: 60_000,
    allowList: ({ visitor }) => visitor?.kind === "runner",
    keyGenerator: ({ visitor, ip }) => visitor?.id ?? ip,
    max: ({ visitor }) => (visitor ? config.access.requests_per_minute : config.access.anonymous_requests_per_minute),
    errorResponseBuilder: ({ visitor }, { max, after }) => {
      const [who, setting] = visitor ? [visitor.name, "requests"] : ["This address", "anonymous_requests"];
      const message = `${who} has passed the limit of ${String(max)} requests a minute (access.${setting}_per_minute).\nNext: try again in ${after}`;
      return new HttpFailure(429, message, "transport_error", { retry: true });
    },
  });
  api.addHook("onRequest", api.rateLimit());
}

function unknownToken({ headers }: FastifyRequest): HttpFailure {
  const cause =
    headers.authorization === undefined
      ? "This needs a token, or a session that has not ended."
      : "The server does not know this token, or it has expired or been revoked.";
  return new HttpFailure(
    401,
    `${cause}\nNext: countersign login URL, or set COUNTERSIGN_TOKEN to one from: countersign admin token create`,
  );
}
