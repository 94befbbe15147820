import * as z from "zod";
import { listOf, Prose } from "./fields.js";

const Proxy = z
  .union([z.literal("loopback"), z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()], {
    error: "must be an address, a range such as 10.0.0.0/8, or loopback",
  })
  .refine((range) => !range.endsWith("/0"), "must not cover every address, or any caller could claim another's");

export const TlsConfig = z
  .strictObject({
    /** PEM, with any intermediate certificates after the server's own. */
    cert_file: Prose.optional(),
    key_file: Prose.optional(),
    /** Whose X-Forwarded-For, -Host and -Proto are believed. */
    trust_proxy: listOf(Proxy, 1000).default([]),
    /** Take credentials over plain HTTP from other machines, and use NATS on another machine without TLS. */
    allow_cleartext: z.boolean().default(false),
  })
  .refine((tls) => (tls.cert_file === undefined) === (tls.key_file === undefined), "give both cert_file and key_file");
export type TlsConfig = z.infer<typeof TlsConfig>;
