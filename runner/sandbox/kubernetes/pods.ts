import { randomBytes } from "node:crypto";
import type { V1Pod } from "@kubernetes/client-node";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import type { SandboxRequest } from "../../backend.js";
import { RUNNER_LABEL, Stop } from "../sandbox.js";
import type { Api } from "./api.js";
import type { Archives } from "./archives.js";
import { Isolation } from "./isolation.js";
import { PodSandbox } from "./pod-sandbox.js";
import { podSpec } from "./pod-spec.js";
import { hasEnded, statusOf } from "./pod-status.js";

/** Past the longest `start_timeout_seconds`, no runner is waiting for a pod. */
const ABANDONED_MS = 2 * 3600_000;

/** One runner's pods in one namespace. */
export class Pods {
  private readonly live = new Map<string, PodSandbox>();
  private readonly isolation: Isolation;
  /** Other runners' pods that had ended at the last look. */
  private ended = new Set<string>();

  constructor(
    private readonly config: KubernetesConfig,
    private readonly api: Api,
    private readonly archives: Archives,
    private readonly instance: string,
  ) {
    this.isolation = new Isolation(config);
  }

  /**
   * The only way to a sandbox, so none is handed out unchecked. `reference` is the image's name in the cluster, and
   * `accept` is given the id of what the node has under that name, before the pod is given any file.
   */
  async start(
    reference: string,
    { image, limits, role, task }: SandboxRequest,
    accept: (id: string, sandbox: PodSandbox) => Promise<void> | void,
  ): Promise<PodSandbox> {
    const { config, instance } = this;
    const name = `countersign-${randomBytes(8).toString("hex")}`;
    const sandbox = new PodSandbox(this.api, this.archives, name, image, limits, () => this.live.delete(name));
    this.live.set(name, sandbox);
    try {
      const spec = podSpec(config, { name, image: reference, limits, instance, task });
      const running = await sandbox.pod.launch(spec, config.start_timeout_seconds);
      await Promise.all([sandbox.connect(role), this.isolation.check((argv) => sandbox.pod.ask("shim", argv))]);
      await accept(imageIdOf(running), sandbox);
      await sandbox.fill();
      return sandbox;
    } catch (error) {
      void sandbox.destroy();
      throw error;
    }
  }

  /** A runner that was a pod itself may never come back, so what any runner left is removed once it has ended. */
  async reap(): Promise<void> {
    const [seen, ended] = [this.ended, new Set<string>()];
    // Not the whole namespace, which every runner of a large fleet would then download twice a minute.
    const lists = await Promise.all([
      this.api.list({ label: `${RUNNER_LABEL}=${this.instance}`, fieldSelector: "status.phase=Running" }),
      this.api.list({ fieldSelector: "status.phase!=Running" }),
    ]);
    const orphans = lists.flat().flatMap((pod) => {
      const { name = "", labels, creationTimestamp, deletionTimestamp } = pod.metadata ?? {};
      if (deletionTimestamp || this.live.has(name)) return [];
      // Its own runner gets a moment to read why it ended.
      if (hasEnded(pod)) ended.add(name);
      const abandoned = pod.status?.phase === "Pending" && Date.now() - Number(creationTimestamp) > ABANDONED_MS;
      return labels?.[RUNNER_LABEL] === this.instance || seen.has(name) || abandoned ? [name] : [];
    });
    this.ended = ended;
    await Promise.allSettled(orphans.map((name) => this.api.delete(name)));
  }

  async close(): Promise<void> {
    await Promise.all([...this.live.values()].map((sandbox) => sandbox.destroy()));
    await this.isolation.close();
  }
}

function imageIdOf(pod: V1Pod): string {
  const id = /[0-9a-f]{64}$/.exec(statusOf(pod, "worker")?.imageID ?? "")?.[0];
  if (id === undefined) {
    throw new Stop("sandbox_unavailable", "The node does not say which image a sandbox's pod runs.");
  }
  return `sha256:${id}`;
}
