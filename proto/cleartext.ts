import { isLoopback } from "./loopback.js";
import { Failure } from "./status.js";
import { predatesRoles } from "./token.js";

export const CLEARTEXT_VARIABLE = "COUNTERSIGN_ALLOW_CLEARTEXT";

/** What the holder of a credential has said about sending it without TLS. */
export interface CleartextTerms {
  allowCleartext?: boolean;
  /** One from an earlier release shows that the installation worked in the clear before that took a setting. */
  token?: string;
}

const warned = new Set<string>();

export function allowsCleartext({ allowCleartext }: CleartextTerms = {}): boolean {
  return allowCleartext === true || /^(1|true)$/i.test(process.env[CLEARTEXT_VARIABLE]?.trim() ?? "");
}

export function toleratesCleartext(terms: CleartextTerms): boolean {
  return allowsCleartext(terms) || predatesRoles(terms.token ?? "");
}

/** Call it before a credential goes to `url` without TLS. `remedy` says how to get TLS. */
export function checkCleartext(
  url: URL,
  terms: CleartextTerms,
  remedy: string,
  setting = `${CLEARTEXT_VARIABLE}=1`,
): void {
  if (isLoopback(url.hostname) || allowsCleartext(terms)) return;
  const place = `${url.protocol}//${url.host}`;
  const next = `Next: ${remedy}; on a network that you trust, set ${setting}`;
  if (!toleratesCleartext(terms)) {
    throw new Failure(
      "needs_context",
      `${place} has no TLS, so credentials would cross the network in the clear.\n${next}`,
    );
  }
  if (warned.has(place)) return;
  warned.add(place);
  process.stderr.write(
    `Warning: credentials go to ${place} in the clear. With a new token, that is refused.\n${next}\n`,
  );
}
