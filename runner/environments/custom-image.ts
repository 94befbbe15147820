import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import tar from "tar-stream";
import { CONTEXT_DOCKERFILE } from "../../proto/environment.js";
import type { Manifest } from "../../proto/invocation.js";
import { matchesHost } from "../../proto/network.js";
import { packagePath } from "../../proto/package.js";
import { messageOf } from "../../proto/status.js";
import { plain } from "../../proto/text.js";
import type { Lease } from "../lease.js";
import { Excerpt } from "../output.js";
import type { Target } from "../sandbox/container-spec.js";
import { RUNNER_LABEL, Stop } from "../sandbox/sandbox.js";
import { findImage, follow, pullImage } from "./engine-images.js";
import { proxyEnv } from "./registry-proxy.js";
import type { Setup } from "./setup.js";

const IMAGE_REGISTRIES = [
  "docker.io",
  "ghcr.io",
  "quay.io",
  "gcr.io",
  "mcr.microsoft.com",
  "public.ecr.aws",
  "registry.k8s.io",
];
const TRUST_FOLDER = ".countersign-setup";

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
  if ((found.Config.Labels as Record<string, string> | null)?.[RUNNER_LABEL]) {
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
  const options = { t: tag, labels, buildargs: images, networkmode: "none", forcerm: true };
  await follow(docker, docker.buildImage(Readable.from(context), options)).catch((error: unknown) => {
    throw new Stop("setup_failed", `The image ${name} cannot be used as a sandbox: ${plain(messageOf(error))}`);
  });
}

/** Each `RUN` shares the set-up container's loopback, and so has its proxy and no other network. */
export async function buildDockerfile(
  docker: Docker,
  setup: Setup,
  image: { dockerfile: string; context: string },
  { tag, labels }: Target,
  { manifest, lease }: { manifest: Manifest; lease: Lease },
): Promise<void> {
  const { readDockerfile } = await import("../../proto/dockerfile.js");
  const trust = `/tmp/${TRUST_FOLDER}`;
  const variables = { ...proxyEnv(`${trust}/ca.pem`), APT_CONFIG: `${trust}/apt.conf` };
  const context = tar.pack();
  const fill = async (): Promise<void> => {
    const entries = tar.extract();
    pipeline(await lease.inputs(image.context), entries as unknown as NodeJS.WritableStream).catch(() => undefined);
    for await (const entry of entries) {
      const { header } = entry;
      if (header.name !== CONTEXT_DOCKERFILE) {
        await pipeline(entry as AsyncIterable<Buffer>, context.entry(header) as unknown as NodeJS.WritableStream);
        continue;
      }
      const text = (await buffer(entry as AsyncIterable<Buffer>)).toString();
      const { images, stageLines } = readDockerfile(image.dockerfile, text);
      for (const name of images) await obtainImage(docker, name, manifest, lease);
      // An ARG reaches each RUN, and is not kept in the image.
      const preamble = [`COPY ${TRUST_FOLDER} ${trust}`, ...Object.keys(variables).map((name) => `ARG ${name}`)];
      const lines = text.split("\n").flatMap((line, index) => [line, ...(stageLines.includes(index) ? preamble : [])]);
      context.entry({ name: CONTEXT_DOCKERFILE }, lines.join("\n"));
    }
    context.entry({ name: `${TRUST_FOLDER}/ca.pem` }, setup.proxy.authority.pem);
    context.entry({ name: `${TRUST_FOLDER}/apt.conf` }, `Acquire::https::CaInfo "${trust}/ca.pem";\n`);
    context.finalize();
  };

  const output = new Excerpt(4000);
  const late = AbortSignal.timeout(setup.timeoutSeconds * 1000);
  const failed = new AbortController();
  const memory = manifest.limits.memory_mb * 2 ** 20;
  const options = {
    t: tag,
    labels,
    dockerfile: CONTEXT_DOCKERFILE,
    buildargs: variables,
    networkmode: `container:${setup.sandbox.id}`,
    memory,
    memswap: memory,
    forcerm: true,
    abortSignal: AbortSignal.any([late, failed.signal, lease.signal]),
  };
  const onText = (text: string): void => {
    if (/^( ---> |Removing intermediate|Step \d+\/\d+ : (ARG|LABEL) |\n$)/.test(text)) return;
    output.add(text);
    lease.log.add("output", text);
  };
  try {
    await Promise.all([fill(), follow(docker, docker.buildImage(Readable.from(context), options), onText)]);
  } catch (error) {
    failed.abort();
    if (error instanceof Stop) throw error;
    const cause = late.aborted
      ? `it ran past ${String(setup.timeoutSeconds)} s (setup.timeout_seconds)`
      : plain(messageOf(error));
    throw setup.failure(`${image.dockerfile} could not be built: ${cause}`, output, "setup_failed");
  }
}
