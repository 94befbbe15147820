import type { PinnedAgent } from "../proto/agent-lock.js";
import type { ServerConfig } from "../proto/config.js";
import type { CustomImage } from "../proto/environment.js";
import type { Check } from "../proto/health.js";
import { clusterOf } from "../proto/kubernetes-config.js";
import type { SandboxLimits } from "../proto/sandbox-limits.js";
import type { Bytes } from "../proto/streams.js";
import type { Cached, ImageCache } from "./environments/cache.js";
import type { Progress } from "./environments/worker-image.js";
import type { Use } from "./host.js";
import { DockerBackend } from "./sandbox/docker-backend.js";
import type { Purpose, Role, Sandbox, Volume } from "./sandbox/sandbox.js";

export interface Capacity {
  /** Such as `linux/amd64`. */
  platform: string;
  /** All that the sandboxes' host has. Absent where a scheduler places them. */
  memoryMb?: number;
  /** Where the caches are. Absent if that disk cannot be seen from here. */
  freeDiskMb?: number;
}

export interface SandboxRequest {
  image: string;
  limits: SandboxLimits;
  role: Role;
  purpose?: Purpose;
  task?: string;
  agent?: Volume;
}

export interface Opened {
  sandbox: Sandbox;
  /** What its image lacks of the workspace. */
  pack: Bytes;
}

/** All that differs between Docker and Kubernetes. An image is named by an id that only its backend can read. */
export interface Backend {
  readonly cache: ImageCache;

  /** Rejects, with the cause and the fix, while the engine or the cluster does not answer. */
  reach(): Promise<void>;
  /** Rejects as `reach` does. */
  capacity(): Promise<Capacity>;
  /** For `doctor`. It builds and starts nothing. */
  check(): Promise<Check[]>;
  /** Removes the sandboxes that were left behind, and none that is in use. */
  reap(): Promise<void>;
  /** Removes the environments and snapshots that no invocation is using. */
  clearCaches(): Promise<void>;
  /** Destroys every sandbox. Never rejects. */
  close(): Promise<void>;

  /** What a sandbox starts from, unless its repository has an image of its own. */
  workerImage(progress: Progress): Promise<string>;
  customImage(image: CustomImage, worker: Cached, use: Use): Promise<Cached>;
  /** `volume` is what a sandbox must be given, if its image does not hold the agent. */
  agent(
    name: PinnedAgent,
    images: { worker: string; sandbox: string },
    progress: Progress,
  ): Promise<{ version: string; volume?: Volume }>;
  start(request: SandboxRequest): Promise<Sandbox>;
  /** Calls `start` with `image`, or with one made from it that holds most of the workspace already. */
  open(
    image: string,
    use: Use,
    contents: "workspace" | "whole",
    start: (image: string) => Promise<Sandbox>,
  ): Promise<Opened>;
}

/** `folder` is the runner's own, and `instance` marks what it starts. Nothing is contacted yet. */
export async function openBackend(
  settings: ServerConfig["runner"],
  folder: string,
  instance: string,
): Promise<Backend> {
  const cluster = clusterOf(settings);
  if (!cluster) return new DockerBackend(settings, folder, instance);
  // Its client library takes most of a second to load.
  const { KubernetesBackend } = await import("./sandbox/kubernetes/kubernetes-backend.js");
  return new KubernetesBackend(cluster, settings.cache_mb, folder, instance);
}
