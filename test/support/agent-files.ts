import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import Docker from "dockerode";
import { expect } from "vitest";
import { AgentVolumes } from "../../runner/environments/agent-volumes.js";
import { WorkerImage } from "../../runner/environments/worker-image.js";

/** The pinned agent's files, out of the volume that workers get. */
export async function unpack(agent, folder: string) {
  const docker = new Docker();
  const Image = new WorkerImage(docker).tag;
  const { name } = await new AgentVolumes(docker).ensure(agent, Image, () => {});
  const Mounts = [{ Type: "volume", Source: name, Target: `/${agent}`, ReadOnly: true }];
  const container = await docker.createContainer({ Image, HostConfig: { NetworkMode: "none", Mounts } });
  try {
    const tar = spawn("tar", ["-x", "--no-same-owner", "-C", folder], { stdio: ["pipe", "ignore", "inherit"] });
    (await container.getArchive({ path: `/${agent}` })).pipe(tar.stdin);
    expect((await once(tar, "close"))[0]).toBe(0);
  } finally {
    await container.remove();
  }
  return join(folder, agent, "package");
}
