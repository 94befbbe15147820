import { join } from "node:path";
import type { PinnedAgent } from "../../../proto/agent-lock.js";
import type { CustomImage } from "../../../proto/environment.js";
import { sha256 } from "../../../proto/hash.js";
import type { Check } from "../../../proto/health.js";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import { POLICY_FILE } from "../../../proto/policy.js";
import { SandboxLimits } from "../../../proto/sandbox-limits.js";
import type { Backend, Capacity, Opened, SandboxRequest } from "../../backend.js";
import { pinName, readPins } from "../../environments/agent-pins.js";
import { ImageCache, type Cached } from "../../environments/cache.js";
import { readSources, type Progress } from "../../environments/worker-image.js";
import { freeDiskMb } from "../../free-disk.js";
import type { Use } from "../../host.js";
import { Stop, type Sandbox } from "../sandbox.js";
import { Api } from "./api.js";
import { Archives, baseOf } from "./archives.js";
import { checkCluster } from "./health.js";
import { architectureOf, POD_SCRIPT } from "./pod-spec.js";
import { Pods } from "./pods.js";

/** What `pod.sh contents` hashes. */
const SCRIPTS = ["pod.sh", "shim.mjs", "workspace.sh"];
const FIRST_LOOK = SandboxLimits.parse({ memory_mb: 128, cpus: 1 });

/** Sandboxes are pods on prebuilt images, and environments are archives. */
export class KubernetesBackend implements Backend {
  readonly cache: ImageCache;
  private readonly api: Api;
  private readonly pods: Pods;
  private readonly pins = readPins();
  /** By the image's name in the cluster. */
  private readonly ids = new Map<string, Promise<string>>();
  /** By id. `contents` are the lines of `pod.sh contents`. */
  private readonly images = new Map<string, { reference: string; contents: string[] }>();

  constructor(
    private readonly config: KubernetesConfig,
    cacheMb: number,
    private readonly folder: string,
    instance: string,
  ) {
    const archives = new Archives(join(folder, "archives"));
    this.api = new Api(config);
    this.pods = new Pods(config, this.api, archives, instance);
    this.cache = new ImageCache(archives, instance, join(folder, "archive-index"), cacheMb);
  }

  async reach(): Promise<void> {
    await this.api.list({ limit: 1 });
  }

  async capacity(): Promise<Capacity> {
    await this.reach();
    return { platform: `linux/${architectureOf(this.config)}`, freeDiskMb: await freeDiskMb(this.folder) };
  }

  check(): Promise<Check[]> {
    return checkCluster(this.config);
  }

  reap(): Promise<void> {
    return this.pods.reap();
  }

  clearCaches(): Promise<void> {
    return this.cache.clear();
  }

  close(): Promise<void> {
    return this.pods.close();
  }

  workerImage(progress: Progress): Promise<string> {
    return this.identify(this.config.image, progress);
  }

  async customImage(image: CustomImage, _: Cached, { lease }: Use): Promise<Cached> {
    if (!("name" in image)) {
      throw new Stop(
        "setup_failed",
        `A runner on Kubernetes cannot build ${image.dockerfile}. Build it beforehand, name it as the image in ${POLICY_FILE}, and have it listed under runner.kubernetes.images.`,
      );
    }
    const reference = new Map(Object.entries(this.config.images)).get(image.name);
    if (reference === undefined) {
      throw new Stop(
        "setup_failed",
        `A runner on Kubernetes needs ${image.name} prebuilt with the shim, and listed under runner.kubernetes.images.`,
      );
    }
    const note: Progress = (message) => {
      lease.log.add("note", message);
    };
    return { id: await this.identify(reference, note), notes: [] };
  }

  agent(name: PinnedAgent, { sandbox }: { sandbox: string }): Promise<{ version: string }> {
    const { reference, contents } = this.known(sandbox);
    const pin = this.pins[name];
    if (contents.includes(pinName(name, pin))) return Promise.resolve({ version: pin.version });
    // It may have been built again by the next task.
    this.ids.delete(reference);
    const fix = `Build it again with countersign image --for-pods TAG --agent ${name}`;
    return Promise.reject(
      new Stop("sandbox_unavailable", `The image ${reference} does not hold ${name} ${pin.version}. ${fix}.`),
    );
  }

  async start(request: SandboxRequest): Promise<Sandbox> {
    const { reference } = this.known(request.image);
    return this.pods.start(reference, request, (id) => {
      if (id === baseOf(request.image)) return;
      this.ids.delete(reference);
      throw new Stop("sandbox_lost", `${reference} is no longer the same image`);
    });
  }

  /** Pods share no layer but their image's, so each is sent the whole snapshot. */
  async open(
    image: string,
    { lease }: Use,
    contents: "workspace" | "whole",
    start: (image: string) => Promise<Sandbox>,
  ): Promise<Opened> {
    const sandbox = await start(image);
    return { sandbox, pack: await lease.pack(contents) };
  }

  private known(image: string): { reference: string; contents: string[] } {
    const known = this.images.get(baseOf(image));
    if (!known) throw new Error(`no pod has been started on ${image}`);
    return known;
  }

  /** Only a node can say what a name stands for, so a pod is started to find out. */
  private identify(reference: string, progress: Progress): Promise<string> {
    let id = this.ids.get(reference);
    if (!id) {
      progress(`Checking ${reference} in the cluster. This happens once.`);
      id = this.examine(reference);
      this.ids.set(reference, id);
      id.catch(() => this.ids.delete(reference));
    }
    return id;
  }

  private async examine(reference: string): Promise<string> {
    let found = "";
    const request = { image: "", limits: FIRST_LOOK, role: "sandbox" } as const;
    const sandbox = await this.pods.start(reference, request, async (id, { pod }) => {
      const contents = (await pod.ask("shim", [...POD_SCRIPT, "contents"])).split("\n");
      const scripts = readSources().filter(({ name }) => SCRIPTS.includes(name));
      if (!scripts.every(({ name, text }) => contents.includes(`${sha256(text)}  ${name}`))) {
        throw new Stop(
          "sandbox_unavailable",
          `The image ${reference} is from another release than this runner. Build it again with countersign image --for-pods TAG.`,
        );
      }
      this.images.set((found = id), { reference, contents });
    });
    void sandbox.destroy();
    return found;
  }
}
