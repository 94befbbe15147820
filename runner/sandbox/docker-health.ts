import type Docker from "dockerode";
import { PinnedAgent } from "../../proto/agent-lock.js";
import { ENGINE_PATIENCE_SECONDS, Topic, type Check } from "../../proto/health.js";
import { messageOf } from "../../proto/status.js";
import { AgentVolumes } from "../environments/agent-volumes.js";
import { findImage } from "../environments/engine-images.js";
import { WorkerImage } from "../environments/worker-image.js";
import { engineAddress, openDocker } from "./docker-address.js";
import { engineArchitecture } from "./engine.js";
import { answered } from "./patience.js";

/** It builds and starts nothing. */
export async function checkEngine(baseImage: string | undefined): Promise<Check[]> {
  const [engine, image] = [new Topic("engine"), new Topic("image")];
  const examine = async (): Promise<Check[]> => {
    // The timeout closes a connection that is never answered, which would keep a command from ending.
    const docker = openDocker({ timeout: (ENGINE_PATIENCE_SECONDS + 1) * 1000 });
    const { tag } = new WorkerImage(docker, baseImage);
    const architecture = await engineArchitecture(docker);
    const [{ Version, Os }, built] = await Promise.all([docker.version(), findImage(docker, tag)]);
    const { context, where } = engineAddress();
    const name = `Docker ${Version}, ${Os}/${architecture}${context ? `, at ${where}` : ""}`;
    return [
      Os === "linux"
        ? engine.ok(name)
        : engine.failed("sandbox_unavailable", `${name} cannot run a sandbox.`, "switch it to Linux containers"),
      built
        ? image.ok(tag)
        : image.warning(`${tag} is not built, so the first task will take longer.`, "countersign image"),
      ...(await Promise.all(PinnedAgent.options.map((agent) => checkAgent(docker, agent)))),
    ];
  };
  return answered(examine(), ENGINE_PATIENCE_SECONDS).catch((error: unknown) => {
    // The engine's failures end with a sentence on what to do.
    const [, cause = messageOf(error), fix = "restart Docker"] = /^(.*\.) ([^.]+)\.$/s.exec(messageOf(error)) ?? [];
    return [engine.failed("sandbox_unavailable", cause, fix), image.skipped("It needs the engine.")];
  });
}

async function checkAgent(docker: Docker, agent: PinnedAgent): Promise<Check> {
  const topic = new Topic("agent", agent);
  const version = await new AgentVolumes(docker).installedVersion(agent);
  return version === undefined
    ? topic.warning("It is not downloaded, so its first task will take longer.", `countersign image --agent ${agent}`)
    : topic.ok(`Version ${version}`);
}
