import { readFileSync } from "node:fs";
import type Docker from "dockerode";
import tar from "tar-stream";
import type { Manifest } from "../../proto/invocation.js";
import { matchesHost } from "../../proto/network.js";
import { packagePath } from "../../proto/package.js";
import { messageOf } from "../../proto/status.js";
import { plain } from "../../proto/text.js";
import type { Lease } from "../lease.js";
import type { Target } from "../sandbox/container-spec.js";
import { RUNNER_LABEL, Stop } from "../sandbox/sandbox.js";
import { buildImage, findImage, labelOf, pullImage } from "./engine-images.js";

const IMAGE_REGISTRIES = [
  "docker.io",
  "ghcr.io",
  "quay.io",
  "gcr.io",
  "mcr.microsoft.com",
  "public.ecr.aws",
  "registry.k8s.io",
];

export const TOOLS_DOCKERFILE = readFileSync(packagePath("worker-image/custom.Dockerfile"), "utf8");

/** The id of an image that a repository names. The engine pulls it if need be, but only from an allowed host. */
export async function obtainImage(docker: Docker, name: string, { setup }: Manifest, lease: Lease): Promise<string> {
  let found = await findImage(docker, name);
  if (!found) {
    const host = /^(localhost|[^/]*[.:][^/]*)\//.exec(name)?.[1] ?? "docker.io";
    const url = URL.parse(`https://${host}`);
    if (!url || ![...IMAGE_REGISTRIES, ...(setup?.allow_hosts ?? [])].some((each) => matchesHost(each, url))) {
      throw new Stop(
        "setup_failed",
        `The image ${name} is on ${host}, which is not an allowed host. To allow it, add it to setup.allow_hosts.`,
      );
    }
    lease.log.add("note", `Pulling ${name}.`);
    await pullImage(docker, name).catch((error: unknown) => {
      const fix = "Check its name, or docker pull it where the runner is, if it needs a login";
      throw new Stop("sandbox_unavailable", `The image ${name} cannot be pulled: ${messageOf(error)}\n${fix}.`);
    });
    found = await docker.getImage(name).inspect();
  }
  if (labelOf(found, RUNNER_LABEL)) {
    throw new Stop("setup_failed", `The image ${name} is one of Countersign's caches, which hold repositories' files.`);
  }
  return found.Id;
}

/** Adds the shim, and whichever of our own tools `base` lacks. */
export async function addTools(
  docker: Docker,
  images: { WORKER: string; BASE: string },
  name: string,
  { tag, labels }: Target,
): Promise<void> {
  const context = tar.pack();
  context.entry({ name: "Dockerfile" }, TOOLS_DOCKERFILE);
  context.finalize();
  const options = { t: tag, labels, buildargs: images };
  await buildImage(docker, context, options).catch((error: unknown) => {
    throw new Stop("setup_failed", `The image ${name} cannot be used as a sandbox: ${plain(messageOf(error))}`);
  });
}
