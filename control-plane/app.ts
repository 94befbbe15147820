import type { IncomingMessage, ServerResponse } from "node:http";
import swagger from "@fastify/swagger";
import type { FastifyError } from "fastify";
import {
  jsonSchemaTransform,
  jsonSchemaTransformObject,
  serializerCompiler,
  validatorCompiler,
} from "fastify-type-provider-zod";
import { Done, Problem, ServerInfo } from "../proto/api.js";
import { packageVersion } from "../proto/package.js";
import { adminRoutes } from "./admin/routes.js";
import { guardRoutes } from "./auth/access.js";
import { sessionRoutes } from "./auth/sessions.js";
import { tokenRoutes } from "./auth/token-routes.js";
import { userRoutes } from "./auth/user-routes.js";
import { budgetRoutes } from "./budgets/routes.js";
import { consoleRoutes } from "./console/routes.js";
import { deliveryRoutes } from "./delivery/routes.js";
import { HttpFailure, replyWithProblem } from "./errors.js";
import { evidenceRoutes } from "./evidence/routes.js";
import { fleetRoutes } from "./fleet/routes.js";
import { gatewayRoutes } from "./gateway/routes.js";
import { healthRoutes } from "./health/routes.js";
import { kindRoutes } from "./kinds/kinds.js";
import { ledgerRoutes } from "./ledger/routes.js";
import { oidcRoutes } from "./oidc/routes.js";
import { receiptRoutes } from "./receipts/routes.js";
import { registryRoutes } from "./registries/routes.js";
import { remoteRoutes } from "./remotes/routes.js";
import { reportRoutes } from "./reports/routes.js";
import { repositoryRoutes } from "./repos/routes.js";
import { routingRoutes } from "./routing/routes.js";
import type { Api, Services } from "./services.js";
import { taskRoutes } from "./tasks/routes.js";
import { searchRoutes } from "./tasks/search.js";
import { explainBody, limitNesting } from "./transport/bodies.js";
import { natsRoutes } from "./transport/routes.js";
import { treeRoutes } from "./tree/routes.js";
import { issueRoutes } from "./triggers/issues/routes.js";
import { scheduleRoutes } from "./triggers/schedules/routes.js";
import { webhookRoutes } from "./triggers/webhooks/routes.js";
import { upkeepRoutes } from "./upkeep/routes.js";

/** What the process around the control plane does for it. */
export interface Host {
  requestStop: () => void;
  /** Answers a caller's request to `/mcp`, once its token has been checked. */
  serveMcp: (request: IncomingMessage, response: ServerResponse, body: unknown) => Promise<void>;
}

export async function addRoutes(api: Api, services: Services, { requestStop, serveMcp }: Host): Promise<void> {
  api.setValidatorCompiler(validatorCompiler);
  api.setSerializerCompiler(serializerCompiler);
  api.setErrorHandler<FastifyError>((error, request, reply) =>
    replyWithProblem(services.db, explainBody(error, request), request, reply),
  );
  limitNesting(api);
  api.setNotFoundHandler((request) => {
    throw new HttpFailure(404, `This server has no ${request.method} ${request.url}.`);
  });
  // Handlers read these as streams, each under its own limit.
  api.addContentTypeParser("application/octet-stream", (_request, _body, done) => {
    done(null);
  });
  api.addHook("onRoute", (route) => {
    route.schema = {
      ...route.schema,
      response: { ...(route.schema?.response as object), "4xx": Problem, "5xx": Problem },
    };
  });
  await guardRoutes(api, services);

  const version = packageVersion();
  await api.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "Countersign", version },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
      security: [{ token: [] }],
    },
    transform: jsonSchemaTransform,
    transformObject: jsonSchemaTransformObject,
  });

  api.get("/v1/openapi.json", { config: { access: "caller" }, schema: { summary: "This description" } }, () =>
    api.swagger(),
  );
  api.get(
    "/v1/server",
    {
      config: { access: "caller" },
      schema: { summary: "The server's version and load", response: { 200: ServerInfo } },
    },
    async () => ({
      version,
      pid: process.pid,
      idempotency_keys: true,
      public_url: services.config.public_url,
      active_tasks: await services.db.task.count({ where: { state: { in: ["queued", "running"] } } }),
    }),
  );
  api.post(
    "/v1/server/stop",
    { config: { access: "admin" }, schema: { summary: "Stop this server process", response: { 200: Done } } },
    (_request, reply) => {
      reply.raw.once("close", requestStop);
      return { status: "ok" as const };
    },
  );
  api.all("/mcp", { config: { access: "caller" }, schema: { hide: true } }, async (request, reply) => {
    await serveMcp(request.raw, reply.raw, request.body);
    return reply.hijack();
  });
  for (const routes of [
    sessionRoutes,
    userRoutes,
    tokenRoutes,
    repositoryRoutes,
    remoteRoutes,
    taskRoutes,
    searchRoutes,
    treeRoutes,
    kindRoutes,
    evidenceRoutes,
    deliveryRoutes,
    receiptRoutes,
    ledgerRoutes,
    fleetRoutes,
    natsRoutes,
    gatewayRoutes,
    routingRoutes,
    budgetRoutes,
    healthRoutes,
    reportRoutes,
    registryRoutes,
    scheduleRoutes,
    issueRoutes,
    webhookRoutes,
    oidcRoutes,
    adminRoutes,
    upkeepRoutes,
    consoleRoutes,
  ]) {
    routes(api, services);
  }
}
