import type Docker from "dockerode";
import { ENVIRONMENT_LABEL, environmentTag } from "../sandbox/container-spec.js";
import type { Store } from "./cache.js";
import { findImage } from "./engine-images.js";

/** Environments as a Docker engine's images. */
export class EngineStore implements Store {
  constructor(private readonly docker: Docker) {}

  async find(key: string): Promise<string | undefined> {
    return (await findImage(this.docker, environmentTag(key)))?.Id;
  }

  async measure(key: string, parent: string): Promise<{ id: string; bytes: number }> {
    const [image, base] = await Promise.all([
      this.docker.getImage(environmentTag(key)).inspect(),
      findImage(this.docker, parent),
    ]);
    const shared = base?.RootFS.Layers?.every((layer, index) => image.RootFS.Layers?.[index] === layer) ? base.Size : 0;
    return { id: image.Id, bytes: image.Size - shared };
  }

  /** The snapshot layers on it go first, since the engine keeps an image that others are made from. */
  async remove(key: string): Promise<void> {
    const tag = environmentTag(key);
    const images = await this.docker.listImages({ filters: { label: [`${ENVIRONMENT_LABEL}=${key}`] } });
    const isOwn = ({ RepoTags }: (typeof images)[number]): number => Number(RepoTags?.includes(tag) ?? false);
    for (const { Id } of images.sort((a, b) => isOwn(a) - isOwn(b))) await this.docker.getImage(Id).remove();
  }
}
