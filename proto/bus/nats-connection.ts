import { isIP } from "node:net";
import { checkServerIdentity, type ConnectionOptions as TlsOptions } from "node:tls";
import { connect, ErrorCode, type ConnectionOptions, type NatsConnection } from "nats";
import { handshakeRemedy, privateAuthority, usualAuthorities } from "../authorities.js";
import { checkCleartext, toleratesCleartext, type CleartextTerms } from "../cleartext.js";
import { isLoopback } from "../loopback.js";
import { codeOf, Failure, messageOf } from "../status.js";
import { inboxOf, NATS_VARIABLE, natsUrl } from "./nats-access.js";
import { nkeyOf, type Nkey } from "./nkey.js";

export interface NatsTerms extends CleartextTerms {
  /** `token` is a runner's, whose key is offered if the URL has no credentials. */
  runner?: boolean;
  /** As an `Endpoint` has it. */
  ca?: string;
  /** The setting that stands behind `allowCleartext`. */
  setting?: string;
}

export interface Connection {
  nats: NatsConnection;
  /** It offers a runner's own key. */
  hasKey: boolean;
}

/** NATS does not know a runner's key. */
export class KeyRefused extends Failure {
  constructor() {
    super(
      "needs_context",
      `NATS refused this runner's key: its configuration does not list this token.\nNext: put the output of countersign admin nats-config in nats-server's configuration and reload it, or give a shared user and password in ${NATS_VARIABLE}`,
    );
  }
}

export async function connectToNats(address: string, terms: NatsTerms): Promise<Connection> {
  const { url, user, password } = natsUrl(address);
  const secure = url.protocol === "tls:";
  if (!secure) checkCleartext(url, terms, `give NATS a certificate, and use tls:// in ${NATS_VARIABLE}`, terms.setting);
  // The client ignores credentials in a URL.
  const shared = password ? { user, pass: password } : user ? { token: user } : undefined;
  const key = !shared && terms.runner && terms.token ? nkeyOf(terms.token) : undefined;
  const tls = secure ? { tls: await tlsOptions(url, terms) } : {};
  try {
    const nats = await connect({
      servers: url.host,
      ...(key ? offer(key) : shared),
      ...tls,
      // A cluster's other members are on other machines.
      ignoreClusterUpdates: !secure && !toleratesCleartext(terms),
      // A runner whose key is taken out should stop and say so. Anyone else waits for the mistake to be undone.
      ignoreAuthErrorAbort: !key,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 500,
      // The third silent ping replaces a connection that was dropped with no word. The default would take six minutes.
      pingInterval: 5000,
    });
    return { nats, hasKey: key !== undefined };
  } catch (error) {
    throw key && codeOf(error) === ErrorCode.AuthorizationViolation ? new KeyRefused() : explain(url, error);
  }
}

/** A server that knows no keys sends nothing to sign. */
function offer(key: Nkey): ConnectionOptions {
  return {
    inboxPrefix: inboxOf(key.publicKey),
    authenticator: (nonce) => (nonce ? { nkey: key.publicKey, sig: key.sign(nonce) } : undefined),
  };
}

async function tlsOptions({ hostname }: URL, terms: NatsTerms): Promise<ConnectionOptions["tls"]> {
  const own = [terms.ca, privateAuthority()].filter((pem) => pem !== undefined);
  const options: TlsOptions & { ca?: string } = {};
  if (own.length > 0) options.ca = [...(await usualAuthorities()), ...own].join("\n");
  // Given an address, the client would check the certificate against the name "localhost".
  const address = hostname.replace(/^\[|\]$/g, "");
  if (isIP(address)) {
    options.checkServerIdentity = (name, certificate) =>
      isLoopback(address) && !checkServerIdentity(name, certificate)
        ? undefined
        : checkServerIdentity(name === "localhost" ? address : name, certificate);
  }
  return options as ConnectionOptions["tls"];
}

function explain(url: URL, error: unknown): Failure {
  const failure = (what: string, next?: string): Failure =>
    new Failure("transport_error", `NATS at ${url.host} (${NATS_VARIABLE}) ${what}.${next ? `\nNext: ${next}` : ""}`);
  if (codeOf(error) === ErrorCode.AuthorizationViolation) {
    return failure("refused the connection: Authorization Violation", "correct the user and password in that URL");
  }
  if (codeOf(error) === ErrorCode.ServerOptionNotAvailable) {
    return failure("has no TLS", "add a tls block to nats-server's configuration");
  }
  const remedy = handshakeRemedy(error);
  const scheme = remedy && url.protocol !== "tls:" ? "use tls:// in that URL; " : "";
  return failure(`did not answer: ${messageOf(error).trim()}`, remedy && scheme + remedy);
}
