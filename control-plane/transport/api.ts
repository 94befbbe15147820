import Fastify, { LogController, type FastifyBaseLogger } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { createLog, readLogSettings } from "../../proto/telemetry/log.js";
import type { TlsConfig } from "../../proto/tls-config.js";
import { mask } from "../secrets/known.js";
import type { Api } from "../services.js";
import { MAX_BODY_BYTES } from "./bodies.js";

export function createApi(
  { trust_proxy }: TlsConfig,
  log: FastifyBaseLogger = createLog(mask, readLogSettings()),
): Api {
  return Fastify({
    loggerInstance: log,
    // A URL can hold a ticket, and runners make thousands of requests.
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    // Getting ready reads the database, and a slow one is no reason to give up.
    pluginTimeout: 0,
    trustProxy: trust_proxy.length > 0 && trust_proxy,
    forceCloseConnections: true,
    return503OnClosing: false,
  }).withTypeProvider<ZodTypeProvider>();
}
