import * as z from "zod";
import { listOf, Prose } from "./fields.js";

const Proxy = z
  .union([z.literal("loopback"), z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()], {
    error: "must be an address, a range such as 10.0.0.0/8, or loopback",
  })
  .refine((range) => !range.endsWith("/0"), "must not cover every address, or any caller could claim another's");

export const TlsConfig = z
  .strictObject({
    cert_file: Prose.optional().describe("PEM, with any intermediate certificates after the server's own."),
    key_file: Prose.optional().describe("The certificate's private key, as PEM."),
    trust_proxy: listOf(Proxy, 1000)
      .default([])
      .describe("The addresses whose `X-Forwarded-For`, `-Host` and `-Proto` are believed."),
    allow_cleartext: z
      .boolean()
      .default(false)
      .describe("Take credentials over plain HTTP from other machines, and use NATS on another machine without TLS."),
  })
  .refine((tls) => (tls.cert_file === undefined) === (tls.key_file === undefined), "give both cert_file and key_file");
export type TlsConfig = z.infer<typeof TlsConfig>;
