import type { V1Container, V1Pod, V1VolumeMount } from "@kubernetes/client-node";
import type { KubernetesConfig } from "../../../proto/kubernetes-config.js";
import type { SandboxLimits } from "../../../proto/sandbox-limits.js";
import { RUNNER_LABEL, UIDS } from "../sandbox.js";

export type Container = keyof typeof UIDS;

export const POD_SCRIPT = ["/bin/sh", "/opt/countersign/pod.sh"];
/** What network policies select. */
export const SANDBOX_LABEL = { key: "app.kubernetes.io/name", value: "countersign-sandbox" };
export const FILES_VOLUME = "files";

/** All that the worker can write, by its folder in the volume. `pod.sh lay-out` makes them. */
export const FOLDERS = {
  workspace: "/workspace",
  state: "/var/countersign",
  home: "/home/worker",
  tmp: "/tmp",
  "var-tmp": "/var/tmp",
};

/** The volume holds the environment too, and the runner stops a worker well before the kubelet would. */
const VOLUME_TIMES_DISK = 3;
const HELPER_MEMORY_MB = 512;

export function architectureOf({ architecture }: KubernetesConfig): string {
  return architecture ?? (process.arch === "x64" ? "amd64" : process.arch);
}

export interface PodRequest {
  name: string;
  image: string;
  limits: SandboxLimits;
  instance: string;
  task?: string;
}

/** An exec cannot choose its user, so each user has a container, with its own processes. They share only loopback. */
export function podSpec(config: KubernetesConfig, { name, image, limits, instance, task }: PodRequest): V1Pod {
  const mebibytes = (count: number): string => `${String(count)}Mi`;
  const resources = (most: [number, number], least: [number, number]): V1Container["resources"] => {
    const amounts = (cpus: number, mb: number): Record<string, string> => ({
      cpu: `${String(Math.round(cpus * 1000))}m`,
      memory: mebibytes(mb),
    });
    return { limits: amounts(...most), requests: amounts(Math.min(least[0], most[0]), Math.min(least[1], most[1])) };
  };
  const container = (user: Container, action: string, volumeMounts: V1VolumeMount[]): V1Container => ({
    name: user,
    image,
    imagePullPolicy: config.image_pull_policy,
    command: [...POD_SCRIPT, action],
    workingDir: "/",
    volumeMounts,
    // The kubelet mounts a writable file of the node's here, so it goes in a folder that only the shim can enter.
    terminationMessagePath: user === "shim" ? "/dev/termination-log" : "/home/shim/termination-log",
    terminationMessagePolicy: "FallbackToLogsOnError",
    resources: resources([limits.cpus, HELPER_MEMORY_MB], [0.01, 32]),
    securityContext: {
      runAsUser: UIDS[user],
      runAsGroup: UIDS[user],
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
  });
  const folders = Object.entries(FOLDERS).map(([subPath, mountPath]) => ({ name: FILES_VOLUME, subPath, mountPath }));
  const observed = folders.filter(({ subPath }) => subPath === "workspace" || subPath === "state");

  return {
    metadata: {
      name,
      annotations: config.annotations,
      labels: {
        ...config.labels,
        [SANDBOX_LABEL.key]: SANDBOX_LABEL.value,
        [RUNNER_LABEL]: instance,
        ...(task === undefined ? {} : { "countersign.task": task }),
      },
    },
    spec: {
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      hostname: "sandbox",
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      runtimeClassName: config.runtime_class_name,
      imagePullSecrets: config.image_pull_secrets.map((secret) => ({ name: secret })),
      nodeSelector: {
        ...config.node_selector,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architectureOf(config),
      },
      tolerations: config.tolerations,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      volumes: [
        { name: FILES_VOLUME, emptyDir: { sizeLimit: mebibytes(limits.disk_mb * VOLUME_TIMES_DISK) } },
        { name: "observer", emptyDir: {} },
        { name: "shim", emptyDir: {} },
      ],
      // As sidecars, these end when the shim does. The worker also comes back, with its files, if its memory limit
      // kills the whole container, as it does under cgroup v2.
      initContainers: [
        { ...container("worker", "lay-out", [{ name: FILES_VOLUME, mountPath: "/files" }]), name: "lay-out" },
        {
          ...container("worker", "idle", folders),
          restartPolicy: "Always",
          resources: resources([limits.cpus, limits.memory_mb], [config.requests.cpus, config.requests.memory_mb]),
        },
        {
          ...container("observer", "idle", [
            ...observed.map((mount) => ({ ...mount, readOnly: true })),
            { name: "observer", mountPath: "/home/observer" },
          ]),
          restartPolicy: "Always",
        },
      ],
      containers: [container("shim", "hold", [{ name: "shim", mountPath: "/home/shim" }])],
    },
  };
}
