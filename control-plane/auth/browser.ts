import cookie, { type CookieSerializeOptions } from "@fastify/cookie";
import csrf from "@fastify/csrf-protection";
import helmet from "@fastify/helmet";
import type { FastifyReply, FastifyRequest } from "fastify";
import { CSRF_HEADER } from "../../proto/access.js";
import type { ServerConfig } from "../../proto/config.js";
import { isLoopback } from "../../proto/loopback.js";
import { clip } from "../../proto/text.js";
import { predatesRoles } from "../../proto/token.js";
import { HttpFailure } from "../errors.js";
import type { Api, Services } from "../services.js";

// What keeps another site's page from acting through a signed-in browser.

const SELF = ["'self'"];
const NONE = ["'none'"];

export async function guardBrowsers(api: Api, services: Services): Promise<void> {
  await api.register(cookie);
  await api.register(csrf, {
    cookieKey: "countersign_csrf",
    getToken: ({ headers }) => headers[CSRF_HEADER]?.toString(),
    // A neighbouring host can plant the cookie, but cannot know the session's hash. The key need not be secret for that.
    getUserInfo: ({ visitor }) => visitor?.token?.sha256 ?? "nobody",
    csrfOpts: { hmacKey: "countersign/csrf/v1" },
    logLevel: "debug",
  });
  await api.register(helmet, {
    global: false,
    contentSecurityPolicy: {
      useDefaults: false,
      directives: {
        defaultSrc: NONE,
        scriptSrc: SELF,
        styleSrc: SELF,
        imgSrc: SELF,
        fontSrc: SELF,
        connectSrc: SELF,
        formAction: SELF,
        baseUri: NONE,
        frameAncestors: NONE,
        requireTrustedTypesFor: ["'script'"],
      },
    },
    strictTransportSecurity: { includeSubDomains: false },
    xFrameOptions: { action: "deny" },
  });
  api.addHook("onRequest", (request, reply, done) => {
    const { access } = request.routeOptions.config;
    // A runner passes some replies on to a sandbox, and a forge may come through any tunnel.
    if (access !== "runner" && access !== "signed") {
      reply.header("cache-control", "no-store").helmet();
      checkAddress(services, request);
    }
    done();
  });
}

function checkAddress({ config, configPath, localOnly }: Services, request: FastifyRequest): void {
  const { origin, authorization = "" } = request.headers;
  const known = config.public_url;
  if (origin !== undefined && origin !== known && URL.parse(origin)?.host !== request.host) {
    throw new HttpFailure(403, `A web page at ${clip(origin, 100)} may not call this server.`);
  }
  // A page can point a name of its own at 127.0.0.1, and so share an origin with us.
  const named = isLoopback(request.hostname) || request.hostname === URL.parse(known ?? "")?.hostname;
  if (localOnly && !named && !predatesRoles(authorization.replace(/^Bearer /i, ""))) {
    const message = `This server answers only as localhost, not as ${clip(request.hostname, 100)}.\nNext: set public_url in ${configPath}`;
    throw new HttpFailure(403, message);
  }
}

/** Where the browser that sent this finds the server. */
export function originOf(config: ServerConfig, request: FastifyRequest): string {
  return config.public_url ?? `${request.protocol}://${request.host}`;
}

export function isSecure(config: ServerConfig, request: FastifyRequest): boolean {
  const known = URL.parse(config.public_url ?? "");
  return request.protocol === "https" || (known?.protocol === "https:" && !isLoopback(request.hostname));
}

export function cookieOptions(config: ServerConfig, request: FastifyRequest): CookieSerializeOptions {
  return { path: "/", httpOnly: true, sameSite: "lax", secure: isSecure(config, request) };
}

/** Browsers share cookies between ports, so two servers on one machine need two names. */
export function sessionCookie(
  config: ServerConfig,
  request: FastifyRequest,
): { name: string; options: CookieSerializeOptions } {
  const options = cookieOptions(config, request);
  return {
    name: `${options.secure ? "__Host-" : ""}countersign${request.port ? `_${String(request.port)}` : ""}`,
    options,
  };
}

export function checkCsrf(request: FastifyRequest, reply: FastifyReply): Promise<void> {
  if (request.method === "GET" || request.method === "HEAD") return Promise.resolve();
  return new Promise((resolve, reject) => {
    // The plug-in would send a refusal itself, and leave the later hooks waiting.
    const refuse = (): void => {
      reject(new HttpFailure(403, `The request lacks this session's ${CSRF_HEADER}.\nNext: load the page again`));
    };
    request.server.csrfProtection(request, Object.create(reply, { send: { value: refuse } }) as FastifyReply, resolve);
  });
}
