import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PinnedAgent } from "../../proto/agent-lock.js";
import type { ServerConfig } from "../../proto/config.js";
import type { CustomImage } from "../../proto/environment.js";
import type { Check } from "../../proto/health.js";
import type { Backend, Capacity, Opened, SandboxRequest } from "../backend.js";
import { AgentVolumes } from "../environments/agent-volumes.js";
import { ImageCache, type Cached } from "../environments/cache.js";
import { addTools, obtainImage, TOOLS_DOCKERFILE } from "../environments/custom-image.js";
import { buildDockerfile } from "../environments/dockerfile-build.js";
import { EngineStore } from "../environments/engine-store.js";
import { Layers } from "../environments/layers.js";
import { Setup } from "../environments/setup.js";
import { WorkerImage, type Progress } from "../environments/worker-image.js";
import { freeDiskMb } from "../free-disk.js";
import type { Use } from "../host.js";
import { environmentTarget } from "./container-spec.js";
import { checkEngine } from "./docker-health.js";
import { Engine, engineArchitecture, reachEngine } from "./engine.js";
import { answered } from "./patience.js";
import type { Sandbox, Volume } from "./sandbox.js";

/** An engine starts several programs to say these. */
interface Facts extends Omit<Capacity, "freeDiskMb"> {
  /** A folder on its disk, if that can be seen from here. */
  disk?: string;
}

/** Sandboxes are containers, and environments and snapshots are image layers. */
export class DockerBackend implements Backend {
  readonly cache: ImageCache;
  private readonly engine: Engine;
  private readonly image: WorkerImage;
  private readonly agents: AgentVolumes;
  private readonly layers: Layers;
  private facts?: Facts;

  constructor(
    private readonly settings: ServerConfig["runner"],
    private readonly folder: string,
    instance: string,
  ) {
    this.engine = new Engine(instance, settings.standby_seconds);
    const { docker } = this.engine;
    this.cache = new ImageCache(new EngineStore(docker), instance, join(folder, "environments"), settings.cache_mb);
    this.image = new WorkerImage(docker, settings.base_image);
    this.agents = new AgentVolumes(docker);
    this.layers = new Layers(this.engine);
  }

  async reach(): Promise<void> {
    await this.currentFacts();
  }

  async capacity(): Promise<Capacity> {
    const { disk, ...fixed } = await this.currentFacts();
    return { ...fixed, freeDiskMb: disk === undefined ? undefined : await freeDiskMb(disk) };
  }

  check(): Promise<Check[]> {
    return checkEngine(this.settings.base_image);
  }

  reap(): Promise<void> {
    return this.engine.reap();
  }

  async clearCaches(): Promise<void> {
    this.engine.lull.waitNoMore();
    await this.engine.standby.clear();
    await this.layers.clear();
    await this.cache.clear();
  }

  close(): Promise<void> {
    return this.engine.destroyAll();
  }

  workerImage(progress: Progress): Promise<string> {
    return this.image.ensure(progress);
  }

  async customImage(image: CustomImage, worker: Cached, use: Use): Promise<Cached> {
    const { docker, instance } = this.engine;
    const { manifest, lease } = use;
    const own =
      "name" in image
        ? { id: await obtainImage(docker, image.name, manifest, lease), notes: [] }
        : await this.cache.ensure(lease, worker, image.context, async (key) => {
            lease.log.add("note", `Building ${image.dockerfile}.`);
            await using setup = await Setup.start(this, worker.id, use);
            await buildDockerfile(docker, setup, image, environmentTarget(instance, key), use);
            return [];
          });
    const name = "name" in image ? image.name : image.dockerfile;
    return this.cache.ensure(lease, own, [worker.id, TOOLS_DOCKERFILE], async (key) => {
      lease.log.add("note", `Adding the shim to ${name}.`);
      await addTools(docker, { WORKER: worker.id, BASE: own.id }, name, environmentTarget(instance, key));
      return [];
    });
  }

  async agent(
    name: PinnedAgent,
    { worker }: { worker: string },
    progress: Progress,
  ): Promise<{ version: string; volume: Volume }> {
    const { version, ...volume } = await this.agents.ensure(name, worker, progress);
    return { version, volume };
  }

  start(request: SandboxRequest): Promise<Sandbox> {
    return this.engine.start(request).catch(this.doubt.bind(this));
  }

  open(
    image: string,
    { manifest, lease }: Use,
    contents: "workspace" | "whole",
    start: (image: string) => Promise<Sandbox>,
  ): Promise<Opened> {
    return this.layers.open(image, manifest, lease, contents, start);
  }

  private async currentFacts(): Promise<Facts> {
    await reachEngine(this.engine.docker.ping()).catch(this.doubt.bind(this));
    return (this.facts ??= await this.learnFacts());
  }

  /** An engine can answer a ping though its runtime hangs, and can come back as another. Asking it again shows both. */
  private doubt(error: unknown): never {
    this.facts = undefined;
    throw error;
  }

  private async learnFacts(): Promise<Facts> {
    const { docker } = this.engine;
    const architecture = await engineArchitecture(docker);
    const { MemTotal, DockerRootDir } = (await answered(docker.info())) as { MemTotal: number; DockerRootDir: string };
    const local = (process.env.DOCKER_HOST || "unix:").startsWith("unix:");
    // A runner that is itself a container cannot see the engine's folder, but its own files are on that disk.
    const disk = existsSync("/.dockerenv") && !existsSync(DockerRootDir) ? this.folder : DockerRootDir;
    return {
      platform: `linux/${architecture}`,
      memoryMb: Math.floor(MemTotal / 2 ** 20),
      disk: local ? disk : undefined,
    };
  }
}
