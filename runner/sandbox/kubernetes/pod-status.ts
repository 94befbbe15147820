import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";

/** Reasons for waiting that more time will not mend. */
const HOPELESS = ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

function statusesOf({ status }: V1Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

export function statusOf(pod: V1Pod, container: string): V1ContainerStatus | undefined {
  return statusesOf(pod).find(({ name }) => name === container);
}

export function hasEnded({ status }: V1Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

/** The shim's container starts last. */
export function isRunning(pod: V1Pod): boolean {
  return statusOf(pod, "shim")?.state?.running !== undefined;
}

/** Why a pod will not run, where another try or another node could do better: an eviction, or a registry's failure. */
export function whyUnlucky(pod: V1Pod): string | undefined {
  const { reason, message = "" } = pod.status ?? {};
  if (hasEnded(pod) && reason) return `${reason}: ${message}`;
  const pull = statusesOf(pod).find(({ state }) => state?.waiting?.reason === "ImagePullBackOff");
  return pull && `ImagePullBackOff: ${pull.state?.waiting?.message ?? ""}`;
}

/** Why a pod will never run, if that is so. */
export function whyHopeless(pod: V1Pod): string | undefined {
  for (const { name, state, lastState } of statusesOf(pod)) {
    const { reason = "", message = "" } = state?.waiting ?? {};
    if (HOPELESS.includes(reason)) return `${reason}: ${message}`;
    const ended = state?.terminated ?? lastState?.terminated;
    if (ended?.exitCode) {
      const said = ended.message?.trim() ?? `exit code ${String(ended.exitCode)}`;
      return `its ${name} container failed (${said}). Its image must be one from countersign image --for-pods`;
    }
  }
  return hasEnded(pod) ? (pod.status?.message ?? "it ended at once") : undefined;
}

export function whyWaiting(pod: V1Pod): string {
  const unscheduled = pod.status?.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False");
  const waiting = statusesOf(pod).find(({ state }) => state?.waiting?.message)?.state?.waiting;
  return unscheduled?.message ?? waiting?.message ?? "its node has not started it. See the namespace's events";
}
