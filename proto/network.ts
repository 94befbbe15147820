import * as z from "zod";
import { listOf, Prose } from "./fields.js";

export const HttpUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" });

/** A host, with a port unless it is 80 or 443. `*.example.com` covers every name below that one. */
export const HostPattern = Prose.transform((typed) =>
  typed
    .toLowerCase()
    .replace(/^https?:\/\//, "")
    .replace(/\/$/, ""),
).pipe(z.string().regex(/^((\*\.)?[\w.-]+|\[[\da-f:]+\])(:\d{1,5})?$/, "must be a host, such as example.com:8443"));

export function matchesHost(pattern: string, { host }: URL): boolean {
  const bare = pattern.replace(/:(80|443)$/, "");
  return bare.startsWith("*.") ? host.endsWith(bare.slice(1)) : host === bare;
}

/** How the control plane reaches registries and forges. */
export const NetworkConfig = z.strictObject({
  proxy: HttpUrl.optional().describe("The proxy to go through."),
  no_proxy: listOf(Prose, 1000).optional().describe("The hosts to reach directly."),
  ca_file: Prose.optional().describe("More certificate authorities to trust, as PEM."),
});
export type NetworkConfig = z.infer<typeof NetworkConfig>;
