import { readFileSync } from "node:fs";
import type Docker from "dockerode";
import tar from "tar-stream";
import { canonicalJson, sha256 } from "../../proto/hash.js";
import { packagePath } from "../../proto/package.js";
import { Failure, messageOf } from "../../proto/status.js";
import { buildImage, findImage, pullImage } from "./engine-images.js";

const DEFAULT_BASE = "node:22-bookworm";
/** Takes the default's place when it exists. scripts/setup makes it where nothing can be pulled. */
const LOCAL_BASE = "countersign-base:local";

const SOURCES = {
  Dockerfile: "worker-image/Dockerfile",
  "install.sh": "worker-image/install.sh",
  "gather-tools.sh": "worker-image/gather-tools.sh",
  "workspace.sh": "worker-image/workspace.sh",
  "pod.sh": "worker-image/pod.sh",
  "shim.mjs": "dist/worker-image/shim.js",
};

export type Progress = (message: string) => void;

export function readSources(): { name: string; text: string }[] {
  return Object.entries(SOURCES).map(([name, path]) => ({ name, text: readFileSync(packagePath(path), "utf8") }));
}

/** The image that every sandbox starts from. Its tag is a hash of what goes into it. */
export class WorkerImage {
  readonly tag: string;
  private readonly files = readSources();
  private building?: Promise<void>;

  constructor(
    private readonly docker: Docker,
    private readonly base?: string,
  ) {
    this.tag = `countersign-worker:${sha256(canonicalJson([this.files, base ?? DEFAULT_BASE])).slice(0, 24)}`;
  }

  /** Returns the image's id, having built it if the engine lacks it. */
  async ensure(progress: Progress): Promise<string> {
    const found = (await findImage(this.docker, this.tag))?.Id;
    if (found) return found;
    progress("Building the worker image. This happens once.");
    await (this.building ??= this.build(progress).finally(() => (this.building = undefined)));
    return (await this.docker.getImage(this.tag).inspect()).Id;
  }

  private async build(progress: Progress): Promise<void> {
    const base = await this.findBase(progress);
    const context = tar.pack();
    for (const { name, text } of this.files) context.entry({ name }, text);
    context.finalize();
    const options = { t: this.tag, buildargs: { BASE: base } };
    await buildImage(this.docker, context, options).catch((error: unknown) => {
      throw new Failure("sandbox_unavailable", `The worker image could not be built on ${base}: ${messageOf(error)}`);
    });
  }

  private async findBase(progress: Progress): Promise<string> {
    if (this.base === undefined && (await findImage(this.docker, LOCAL_BASE))) return LOCAL_BASE;
    const base = this.base ?? DEFAULT_BASE;
    if (await findImage(this.docker, base)) return base;
    progress(`Pulling ${base}.`);
    await pullImage(this.docker, base).catch((error: unknown) => {
      const fix = "Set runner.base_image to an image that the engine has, with git and Node in it";
      throw new Failure(
        "sandbox_unavailable",
        `The base image ${base} cannot be pulled: ${messageOf(error)}\n${fix}.`,
        { reason: "base_image_unavailable" },
      );
    });
    return base;
  }
}
