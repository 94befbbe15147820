import { createReadStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import tar from "tar-stream";
import type { PinnedAgent } from "../../proto/agent-lock.js";
import { sha256 } from "../../proto/hash.js";
import { Failure, messageOf } from "../../proto/status.js";
import { folderOf } from "../agents/agent.js";
import { pinName, readPins } from "./agent-pins.js";
import { AgentVolumes } from "./agent-volumes.js";
import { buildImage, findImage, labelOf } from "./engine-images.js";
import type { Progress } from "./worker-image.js";

/** A hash of what went into the image. */
const CONTENTS_LABEL = "countersign.pod-image";

/** A registry, a path and a version. The name becomes part of a URL of the engine's. */
const TAG = /^([a-zA-Z0-9][a-zA-Z0-9.-]*(:\d+)?\/)?[a-z0-9]+(([./]|_{1,2}|-+)[a-z0-9]+)*(:\w[\w.-]{0,127})?$/;

export function checkTag(tag: string): void {
  if (TAG.test(tag)) return;
  throw new Failure(
    "needs_context",
    `--for-pods takes a name such as registry.example.com/countersign-sandbox:1, not ${JSON.stringify(tag)}.`,
  );
}

/** Tags the worker image with `agents` added, since a pod has no volume of the engine's to take them from. Returns its id. */
export async function ensurePodImage(
  docker: Docker,
  { worker, tag, agents }: { worker: string; tag: string; agents: PinnedAgent[] },
  progress: Progress,
): Promise<string> {
  const pins = readPins();
  const held = agents.map((agent) => `${pinName(agent, pins[agent])}\n`).join("");
  const dockerfile = [
    `FROM ${worker}`,
    ...agents.map((agent) => `ADD ${agent}.tar ${dirname(folderOf(agent))}/`),
    "COPY pins /opt/countersign/agents/pins",
  ].join("\n");
  const contents = sha256(dockerfile + held);
  const folder = mkdtempSync(join(tmpdir(), "countersign-agent-"));
  const context = tar.pack();
  const fill = async (): Promise<void> => {
    context.entry({ name: "Dockerfile" }, dockerfile);
    context.entry({ name: "pins" }, held);
    for (const agent of agents) {
      const file = join(folder, agent);
      await new AgentVolumes(docker).copyOut(agent, worker, file, progress);
      const entry = context.entry({ name: `${agent}.tar`, size: statSync(file).size });
      await pipeline(createReadStream(file), entry as unknown as NodeJS.WritableStream);
    }
    context.finalize();
  };
  try {
    const found = await findImage(docker, tag);
    if (found && labelOf(found, CONTENTS_LABEL) === contents) return found.Id;
    progress(`Building ${tag}.`);
    const options = { t: tag, labels: { [CONTENTS_LABEL]: contents } };
    await Promise.all([fill(), buildImage(docker, context, options)]);
    return (await docker.getImage(tag).inspect()).Id;
  } catch (error) {
    throw new Failure("sandbox_unavailable", `The image ${tag} could not be built: ${messageOf(error)}`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
