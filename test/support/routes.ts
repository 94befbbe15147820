// Every route that the server registers, with the rule that it declares.
import { addRoutes } from "../../control-plane/app.js";
import { createApi } from "../../control-plane/transport/api.js";
import { MemoryBus } from "../../proto/bus/memory.js";
import { ServerConfig } from "../../proto/config.js";

/** With a database that holds nothing: no request is served. */
export async function buildApi(onRoute = () => {}) {
  const config = ServerConfig.parse({});
  const api = createApi(config.tls);
  api.addHook("onRoute", onRoute);
  const db = { $queryRaw: async () => [], revision: { count: async () => 0 } };
  const services = {
    db,
    config,
    configPath: "",
    home: "",
    bus: new MemoryBus(),
    stopping: new AbortController().signal,
  };
  await addRoutes(api, services, {});
  return api;
}

export async function routeTable() {
  const routes = [];
  const api = await buildApi(({ method, url, config }) => {
    routes.push(...[method].flat().map((each) => ({ method: each, url, access: config.access })));
  });
  await api.ready();
  await api.close();
  return routes;
}

export const ruleName = (access) =>
  typeof access === "string"
    ? access
    : `${access.role} of ${access.of}${access.own ? `, or ${access.own} of its own` : ""}`;
