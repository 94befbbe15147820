import { randomBytes } from "node:crypto";
import { createReadStream, createWriteStream, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import type { PinnedAgent } from "../../proto/agent-lock.js";
import { Failure, messageOf } from "../../proto/status.js";
import { folderOf } from "../agents/agent.js";
import { engineArchitecture, isNotFound } from "../sandbox/engine.js";
import { answered } from "../sandbox/patience.js";
import type { Volume } from "../sandbox/sandbox.js";
import { downloadPackage } from "./agent-download.js";
import { pinName, readPins } from "./agent-pins.js";
import type { Progress } from "./worker-image.js";

const LABELS = { agent: "countersign.agent", files: "countersign.agent.files" };

export interface InstalledAgent extends Volume {
  version: string;
}

/**
 * Keeps each agent in a volume, so that no image depends on one and every environment serves them all. A volume cannot
 * be renamed once it is full, so an empty one is then made to point at it. Runners that share an engine share both.
 */
export class AgentVolumes {
  private readonly installing = new Map<PinnedAgent, Promise<string>>();

  constructor(
    private readonly docker: Docker,
    private readonly pins = readPins(),
  ) {}

  /** Downloads the agent if the engine lacks it. `image` is any that the engine has, and is never run. */
  async ensure(agent: PinnedAgent, image: string, progress: Progress): Promise<InstalledAgent> {
    const { version } = this.pins[agent];
    let name = await this.find(agent);
    if (name === undefined) {
      progress(`Downloading ${agent} ${version}. This happens once.`);
      const installed =
        this.installing.get(agent) ?? this.install(agent, image).finally(() => this.installing.delete(agent));
      this.installing.set(agent, installed);
      name = await installed;
    }
    return { name, path: folderOf(agent), version };
  }

  /** Writes a tar archive of the agent's folder to `file`. */
  async copyOut(agent: PinnedAgent, image: string, file: string, progress: Progress): Promise<void> {
    const volume = await this.ensure(agent, image, progress);
    await this.through(image, volume, async (container) => {
      await pipeline(await container.getArchive({ path: volume.path }), createWriteStream(file));
    });
  }

  /** Undefined if the engine lacks it. */
  async installedVersion(agent: PinnedAgent): Promise<string | undefined> {
    return (await this.find(agent)) === undefined ? undefined : this.pins[agent].version;
  }

  private pointerTo(agent: PinnedAgent): string {
    return `countersign-${pinName(agent, this.pins[agent])}`;
  }

  private async find(agent: PinnedAgent): Promise<string | undefined> {
    const pointer = this.pointerTo(agent);
    const name = (await this.labelsOf(pointer))?.[LABELS.files];
    // If it was removed, the engine may have put an empty one in its place, which has no label.
    if (name === undefined || (await this.labelsOf(name))?.[LABELS.agent]) return name;
    await this.remove(pointer);
    return undefined;
  }

  private async install(agent: PinnedAgent, image: string): Promise<string> {
    const { version, platforms } = this.pins[agent];
    const architecture = await engineArchitecture(this.docker);
    const pinned = platforms[architecture] ?? platforms.any;
    if (!pinned) {
      throw new Failure("sandbox_unavailable", `${agent} has no build for this engine's ${architecture} processor.`);
    }
    const pointer = this.pointerTo(agent);
    const name = `${pointer}-${randomBytes(4).toString("hex")}`;
    const folder = mkdtempSync(join(tmpdir(), "countersign-agent-"));
    try {
      const spec = `${pinned.package}@${pinned.version ?? version}`;
      const tarball = await downloadPackage(spec, pinned.integrity, join(folder, agent));
      await this.docker.createVolume({ Name: name, Labels: { [LABELS.agent]: agent } });
      const path = "/agent";
      await this.through(image, { name, path }, (container) =>
        container.putArchive(createReadStream(tarball), { path }),
      );
      await this.docker.createVolume({ Name: pointer, Labels: { [LABELS.agent]: agent, [LABELS.files]: name } });
    } catch (error) {
      await this.remove(name);
      if (error instanceof Failure) throw error;
      throw new Failure("sandbox_unavailable", `${agent} ${version} could not be installed: ${messageOf(error)}`);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
    // The engine keeps the first pointer, and that may be another runner's.
    const first = (await this.find(agent)) ?? name;
    if (first !== name) await this.remove(name);
    return first;
  }

  /** The engine reads and writes a volume only through a container. */
  private async through(
    image: string,
    { name, path }: Volume,
    use: (container: Docker.Container) => Promise<unknown>,
  ): Promise<void> {
    const container = await this.docker.createContainer({
      Image: image,
      NetworkDisabled: true,
      HostConfig: { NetworkMode: "none", Mounts: [{ Type: "volume", Source: name, Target: path }] },
    });
    try {
      await use(container);
    } finally {
      await container.remove({ force: true });
    }
  }

  private async labelsOf(volume: string): Promise<Record<string, string> | null> {
    try {
      return (await answered(this.docker.getVolume(volume).inspect())).Labels;
    } catch (error) {
      if (isNotFound(error)) return null;
      throw error;
    }
  }

  private async remove(volume: string): Promise<void> {
    await this.docker
      .getVolume(volume)
      .remove()
      .catch(() => undefined);
  }
}
