import { readFileSync } from "node:fs";
import * as client from "openid-client";
import { isPrivateUrl, type OidcConfig } from "../../proto/oidc-config.js";
import { codeOf } from "../../proto/status.js";
import { readAtMost } from "../../proto/streams.js";
import type { Outbound } from "../outbound.js";
import { identify, type Identity } from "./claims.js";
import type { Flow } from "./flow.js";
import { Refusal } from "./refusal.js";

// All that is said to the identity provider. Nothing is kept between requests, so new settings and keys hold at once.

const TIMEOUT_SECONDS = 15;
const MOST_BYTES = 4 << 20;

export async function authorizationUrl(
  outbound: Outbound,
  oidc: OidcConfig,
  flow: Flow,
  callback: string,
): Promise<URL> {
  return client.buildAuthorizationUrl(await discover(outbound, oidc), {
    redirect_uri: callback,
    scope: [...new Set(["openid", ...oidc.scopes])].join(" "),
    state: flow.state,
    nonce: flow.nonce,
    code_challenge: await client.calculatePKCECodeChallenge(flow.verifier),
    code_challenge_method: "S256",
  });
}

/** `callback` is the URL that the provider sent the browser to, with its query. */
export async function redeem(outbound: Outbound, oidc: OidcConfig, flow: Flow, callback: URL): Promise<Identity> {
  const provider = await discover(outbound, oidc);
  const checks = { expectedState: flow.state, expectedNonce: flow.nonce, pkceCodeVerifier: flow.verifier };
  const tokens = await client.authorizationCodeGrant(provider, callback, checks).catch(refuse);
  const claims = tokens.claims();
  if (!claims) throw new Refusal("failed", "The provider sent no ID token.");
  const identity = identify(oidc, claims);
  if ((identity.name && identity.groups) || !provider.serverMetadata().userinfo_endpoint) return identity;
  return identify(oidc, claims, await client.fetchUserInfo(provider, tokens.access_token, claims.sub).catch(refuse));
}

function refuse(error: unknown): never {
  if (error instanceof client.AuthorizationResponseError || error instanceof client.ResponseBodyError) {
    const code = error.error === "access_denied" ? "denied" : error.error === "invalid_grant" ? "expired" : "failed";
    throw new Refusal(code, `The provider answered ${error.error}: ${error.error_description ?? "no reason given"}`);
  }
  if (error instanceof client.WWWAuthenticateChallengeError) {
    const said = JSON.stringify(error.cause.map(({ parameters }) => parameters));
    throw new Refusal("failed", `${said} came from the provider. Check oidc.client_id, its secret and client_auth.`);
  }
  throw error;
}

function discover(outbound: Outbound, oidc: OidcConfig): Promise<client.Configuration> {
  return client
    .discovery(new URL(oidc.issuer), oidc.client_id, undefined, authentication(oidc), {
      [client.customFetch]: (url, options) => fetchThrough(outbound, new URL(url), options),
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- `fetchThrough` allows it only on loopback.
      execute: [client.allowInsecureRequests, client.enableNonRepudiationChecks],
      timeout: TIMEOUT_SECONDS,
    })
    .catch((error: unknown) => {
      throw new Error(`Discovery failed for oidc.issuer, ${oidc.issuer}`, { cause: error });
    });
}

function authentication(oidc: OidcConfig): client.ClientAuth {
  const secret = readSecret(oidc);
  if (secret === undefined) return client.None();
  return (server, ...rest) => {
    // Providers disagree on how a secret is escaped in a header, and not in a body.
    const usual = server.token_endpoint_auth_methods_supported?.includes("client_secret_post") ? "post" : "basic";
    const method = (oidc.client_auth ?? usual) === "post" ? client.ClientSecretPost : client.ClientSecretBasic;
    method(secret)(server, ...rest);
  };
}

function readSecret({ client_secret_env: variable, client_secret_file: file }: OidcConfig): string | undefined {
  if (variable === undefined && file === undefined) return undefined;
  let secret: string | undefined;
  try {
    secret = (file === undefined ? process.env[variable ?? ""] : readFileSync(file, "utf8"))?.trim();
  } catch (error) {
    throw new Refusal("failed", `oidc.client_secret_file: ${String(file)} cannot be read (${String(codeOf(error))}).`);
  }
  if (secret) return secret;
  throw new Refusal("failed", `The client secret of oidc, in ${String(file ?? variable)}, is empty or not set.`);
}

async function fetchThrough(outbound: Outbound, url: URL, options: client.CustomFetchOptions): Promise<Response> {
  if (!isPrivateUrl(url)) throw new Error(`the provider names ${url.origin}, which is not https`);
  const { method, headers, signal } = options;
  const body = options.body instanceof URLSearchParams ? Buffer.from(options.body.toString()) : undefined;
  const reply = await outbound.send(url, { method, headers, body, signal }).catch((error: unknown) => {
    throw new Error(outbound.explain(url, error));
  });
  const bytes = await readAtMost(reply, MOST_BYTES + 1);
  if (bytes.length > MOST_BYTES) throw new Error(`${url.origin}${url.pathname} sent more than 4 MB`);
  return new Response(bytes.length > 0 ? bytes : null, {
    status: reply.statusCode,
    headers: Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]),
  });
}
