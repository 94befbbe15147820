import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import tar from "tar-stream";
import { CONTEXT_DOCKERFILE } from "../../proto/environment.js";
import { messageOf } from "../../proto/status.js";
import { plain } from "../../proto/text.js";
import type { Use } from "../host.js";
import { Excerpt } from "../output.js";
import type { Target } from "../sandbox/container-spec.js";
import { Stop } from "../sandbox/sandbox.js";
import { obtainImage } from "./custom-image.js";
import { buildImage } from "./engine-images.js";
import { proxyEnv } from "./registry-proxy.js";
import type { Setup } from "./setup.js";

const TRUST_FOLDER = ".countersign-setup";

/** Each `RUN` shares the set-up container's loopback, and so has its proxy and no other network. */
export async function buildDockerfile(
  docker: Docker,
  setup: Setup,
  image: { dockerfile: string; context: string },
  { tag, labels }: Target,
  { manifest, lease }: Use,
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
    abortSignal: AbortSignal.any([late, failed.signal, lease.signal]),
  };
  const onText = (event: string): void => {
    if (/^( ---> |Removing intermediate|Step \d+\/\d+ : (ARG|LABEL) |\n$)/.test(event)) return;
    // The engine ends a step's line with an event of its own.
    const text = /^Step \d+\/\d+ : .*$/.test(event) ? `${event}\n` : event;
    output.add(text);
    lease.log.add("output", text);
  };
  try {
    await Promise.all([fill(), buildImage(docker, context, options, onText)]);
  } catch (error) {
    failed.abort();
    if (error instanceof Stop) throw error;
    const cause = late.aborted
      ? `it ran past ${String(setup.timeoutSeconds)} s (setup.timeout_seconds)`
      : plain(messageOf(error));
    throw setup.failure(`${image.dockerfile} could not be built: ${cause}`, output, "setup_failed");
  }
}
