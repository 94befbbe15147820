// Stands in for a metrics adapter: it serves one number through a cluster's external metrics API.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { NODE_ADDRESS, type Cluster } from "../cluster/cluster.js";

const [GROUP, VERSION] = ["external.metrics.k8s.io", "v1beta1"];
const API = `${GROUP}/${VERSION}`;

export async function serveExternalMetrics(cluster: Cluster, pair, read: (name: string) => Promise<string>) {
  async function answer(path: string) {
    if (path === `/apis/${API}`) {
      const resources = [{ name: "metrics", namespaced: true, kind: "ExternalMetricValueList", verbs: ["get"] }];
      return { kind: "APIResourceList", apiVersion: "v1", groupVersion: API, resources };
    }
    const [, metricName] = /\/namespaces\/[^/]+\/(\w+)/.exec(path);
    const item = { metricName, metricLabels: {}, timestamp: new Date().toISOString(), value: await read(metricName) };
    return { kind: "ExternalMetricValueList", apiVersion: API, metadata: {}, items: [item] };
  }
  const tls = { cert: readFileSync(pair.cert_file), key: readFileSync(pair.key_file) };
  const server = createServer(tls, (request, response) =>
    answer(request.url.split("?")[0]).then(
      (body) => response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body)),
      () => response.writeHead(404).end(),
    ),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as { port: number };
  await cluster.expose(port, NODE_ADDRESS);
  const service = { name: "external-metrics", namespace: "default" };
  await cluster.apply(
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: service,
      spec: { type: "ExternalName", externalName: NODE_ADDRESS },
    },
    {
      apiVersion: "apiregistration.k8s.io/v1",
      kind: "APIService",
      metadata: { name: `${VERSION}.${GROUP}` },
      spec: {
        group: GROUP,
        version: VERSION,
        service: { ...service, port },
        insecureSkipTLSVerify: true,
        groupPriorityMinimum: 100,
        versionPriority: 100,
      },
    },
  );
  return server;
}
