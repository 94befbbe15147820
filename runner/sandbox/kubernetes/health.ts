import { ENGINE_PATIENCE_SECONDS, Topic, type Check } from "../../../proto/health.js";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import { messageOf } from "../../../proto/status.js";
import { Api } from "./api.js";

/** It starts nothing, so it cannot tell whether pods are isolated or their image is right. */
export async function checkCluster(config: KubernetesConfig): Promise<Check[]> {
  const engine = new Topic("engine");
  const cluster = await new Api(config, ENGINE_PATIENCE_SECONDS * 1000).checkPermissions().then(
    () => engine.ok(`Kubernetes, in the namespace ${config.namespace}`),
    (error: unknown) =>
      engine.from({ status: "sandbox_unavailable", message: messageOf(error) }, "check runner.kubernetes"),
  );
  return [cluster, new Topic("image").skipped(`${config.image} is checked when a task first uses it.`)];
}
