import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from "node:http";

// What the relays to providers and to registries share.

export function pickHeaders(headers: IncomingHttpHeaders, names: RegExp): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));
}

/** It aborts once nobody is left to read the response. */
export function abortOnClose(response: ServerResponse): AbortController {
  const closed = new AbortController();
  if (response.destroyed) closed.abort();
  response.once("close", () => {
    closed.abort();
  });
  return closed;
}
