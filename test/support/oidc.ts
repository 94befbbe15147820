// A real OpenID provider on loopback, and as much of a browser as signing in with `fetch` takes.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const SECRET = "a dummy secret, with: odd+characters";

const LOGIN_PAGE = `<!doctype html>
<html lang="en"><title>Test provider</title><link rel="icon" href="data:,">
<main><h1>Test provider</h1><form method="post">
<label>Account <input name="login" autofocus></label>
<button>Sign in</button> <button name="deny" value="1">Deny</button>
</form></main></html>`;

/**
 * `accounts` maps each login, which is also its `sub`, to its claims, such as `{ developer: { groups: ["web"] } }`.
 * `preferred_username` is the login unless given. Change `accounts` at any time. Every sign-in shows the login page,
 * which has a field "Account" and the buttons "Sign in" and "Deny". Any callback on loopback is allowed.
 *
 * Start a server with `config: { oidc: { ...provider.config, groups } }` and `env: provider.env`.
 * The client `public` has no secret. With `thin`, only userinfo has the claims.
 */
export async function startOidc(accounts, { thin = false } = {}) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  // A native client's redirect to loopback may have any port.
  const client = {
    application_type: "native",
    redirect_uris: ["127.0.0.1", "localhost"].map((host) => `http://${host}/v1/oidc/callback`),
  };
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    clients: [
      { ...client, client_id: "countersign", client_secret: SECRET },
      { ...client, client_id: "public", token_endpoint_auth_method: "none" },
    ],
    jwks: { keys: [key] },
    cookies: { keys: ["dummy"] },
    claims: {
      email: ["email", "email_verified"],
      profile: ["preferred_username", "groups", ...new Set(Object.values(accounts).flatMap(Object.keys))],
    },
    conformIdTokenClaims: thin,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    expiresWithSession: () => false,
    findAccount: (_context, sub) => ({
      accountId: sub,
      claims: () => ({ preferred_username: sub, ...accounts[sub], sub }),
    }),
    renderError(context, { error, error_description }) {
      context.body = { error, error_description };
    },
  });

  async function interact(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const form = new URLSearchParams(await text(request));
    if (form.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
    const accountId = form.get("login");
    if (!Object.hasOwn(accounts, accountId)) return response.setHeader("content-type", "text/html").end(LOGIN_PAGE);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  const serve = provider.callback();
  server.on("request", (request, response) => {
    // It remembers nobody, so that one browser can be several people in turn.
    request.headers.cookie = (request.headers.cookie ?? "").replace(/(^|; )_session[^;]*/g, "");
    if (!request.url.startsWith("/interaction/")) return serve(request, response);
    return interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
  });

  return {
    accounts,
    issuer,
    config: { name: "Test provider", issuer, client_id: "countersign", client_secret_env: "OIDC_CLIENT_SECRET" },
    env: { OIDC_CLIENT_SECRET: SECRET },
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

/** Keeps cookies, which like a browser's are shared between ports, and follows no redirect by itself. */
export class Visitor {
  cookies = new Map();

  constructor(readonly url) {}

  async fetch(target, init = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join("=")).join("; ");
    const headers = { cookie, ...init.headers };
    const reply = await fetch(new URL(target, this.url), { ...init, headers, redirect: "manual" });
    for (const line of reply.headers.getSetCookie()) {
      const [, name, value] = /^([^=]*)=([^;]*)/.exec(line);
      if (value === "") this.cookies.delete(name);
      else this.cookies.set(name, value);
    }
    return reply;
  }

  /** Where a request is sent on to, as the reply spells it. */
  async follow(target, init?) {
    const reply = await this.fetch(target, init);
    const body = await reply.text();
    if (!reply.headers.has("location")) throw new Error(`${target} answered ${reply.status}: ${body}`);
    return reply.headers.get("location");
  }

  /** Goes as far as the callback's URL, and returns that. With no login, it presses "Deny". */
  async authorize(login, next = "/") {
    const provider = await this.follow(`/v1/oidc/start?${new URLSearchParams({ next })}`);
    const page = new URL(await this.follow(provider), provider);
    const body = new URLSearchParams(login === undefined ? { deny: "1" } : { login });
    return this.follow(await this.follow(page, { method: "POST", body }));
  }

  /** Returns the path that the browser ends at. */
  async signIn(login, next?) {
    return this.follow(await this.authorize(login, next));
  }

  async session() {
    return (await this.fetch("/v1/session")).json();
  }

  async post(path, json) {
    const headers = { "content-type": "application/json", "x-csrf-token": (await this.session()).csrf };
    return this.fetch(`/v1${path}`, { method: "POST", headers, body: JSON.stringify(json) });
  }
}
