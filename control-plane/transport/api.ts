import Fastify from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import type { TlsConfig } from "../../proto/tls-config.js";
import { mask } from "../secrets/known.js";
import type { Api } from "../services.js";

export function createApi({ trust_proxy }: TlsConfig): Api {
  // The logger writes each record whole.
  const stream = { write: (record: string) => process.stderr.write(mask(record)) };
  return Fastify({
    logger: { level: "warn", stream },
    bodyLimit: 2 << 20,
    trustProxy: trust_proxy.length > 0 && trust_proxy,
    forceCloseConnections: true,
    return503OnClosing: false,
  }).withTypeProvider<ZodTypeProvider>();
}
