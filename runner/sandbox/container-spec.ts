import type { ContainerCreateOptions } from "dockerode";
import type { SandboxLimits } from "../../proto/sandbox-limits.js";
import { portsOf, RUNNER_LABEL, UIDS, type Role, type Volume } from "./sandbox.js";

/** Images made from an environment inherit this, which is how its snapshot layers are found. */
export const ENVIRONMENT_LABEL = "countersign.environment";

export function userOf(name: keyof typeof UIDS): string {
  return `${String(UIDS[name])}:${String(UIDS[name])}`;
}

export interface Target {
  tag: string;
  labels: Record<string, string>;
}

export function environmentTag(key: string): string {
  return `countersign-environment:${key}`;
}

export function environmentTarget(instance: string, key: string): Target {
  return { tag: environmentTag(key), labels: { [ENVIRONMENT_LABEL]: key, [RUNNER_LABEL]: instance } };
}

const MB = 2 ** 20;
const CPU_PERIOD = 100_000;

export function containerSpec(
  name: string,
  image: string,
  limits: SandboxLimits,
  labels: Record<string, string>,
  role: Role,
  volume?: Volume,
): ContainerCreateOptions {
  return {
    name,
    Image: image,
    Labels: labels,
    Entrypoint: ["/opt/countersign/node", "/opt/countersign/shim.mjs"],
    Cmd: portsOf(role),
    User: userOf("shim"),
    Hostname: "sandbox",
    WorkingDir: "/",
    NetworkDisabled: true,
    // With AutoRemove, these take the container away as soon as its runner's end of the pipe closes.
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    HostConfig: {
      AutoRemove: true,
      NetworkMode: "none",
      Mounts: volume && [{ Type: "volume", Source: volume.name, Target: volume.path, ReadOnly: true }],
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      Init: true,
      Memory: limits.memory_mb * MB,
      MemorySwap: limits.memory_mb * MB,
      // NanoCpus would be refused on a machine with fewer cores than the limit.
      CpuPeriod: CPU_PERIOD,
      CpuQuota: Math.round(limits.cpus * CPU_PERIOD),
      PidsLimit: limits.processes,
      Ulimits: [
        { Name: "fsize", Soft: limits.disk_mb * MB, Hard: limits.disk_mb * MB },
        { Name: "core", Soft: 0, Hard: 0 },
      ],
      LogConfig: { Type: "none", Config: {} },
    },
  };
}
