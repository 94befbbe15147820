import { isIP } from "node:net";
import * as z from "zod";
import { listOf, Prose, seconds } from "./fields.js";

const ObjectName = z
  .string()
  .regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, "a name may hold lower-case letters, digits, dots and dashes");
const Image = z.string().regex(/^\S{1,500}$/, "must be an image's name, with its tag or digest");
const Pairs = z.record(Prose.max(317), z.string());

const Toleration = z.strictObject({
  key: z.string().optional(),
  operator: z.enum(["Equal", "Exists"]).optional(),
  value: z.string().optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.int().optional(),
});

/** A pod has its own loopback, so it would fail to reach a listener there however open its network was. */
const ListenerAddress = z
  .string()
  .refine((address) => isIP(address) !== 0, "must be an IP address")
  .refine(
    (address) => !/^((::ffff:)?(127|0)\.|[0:]+1?$)/i.test(address),
    "must be an address at which other pods can reach the runner, not loopback or a wildcard",
  );

export const KubernetesConfig = z.strictObject({
  /** Where the sandboxes' pods go. */
  namespace: ObjectName,
  /** Made by `countersign image --for-pods`. */
  image: Image,
  /** For each `image` that a repository may name, the prebuilt one that takes its place. */
  images: z.record(Image, Image).default({}),
  image_pull_policy: z.enum(["IfNotPresent", "Always", "Never"]).default("IfNotPresent"),
  image_pull_secrets: listOf(ObjectName, 20).default([]),
  runtime_class_name: ObjectName.optional(),
  /** Of the nodes that run sandboxes. The default is the runner's own. */
  architecture: z.enum(["amd64", "arm64"]).optional(),
  node_selector: Pairs.default({}),
  tolerations: z.array(Toleration).default([]),
  labels: Pairs.default({}),
  annotations: Pairs.default({}),
  /** What the scheduler sets aside for a worker. Its limits are those under `sandbox`. */
  requests: z
    .strictObject({ cpus: z.number().min(0.001).default(0.25), memory_mb: z.int().min(1).default(512) })
    .prefault({}),
  /** For a pod to be scheduled, pull its image and start. */
  start_timeout_seconds: seconds(3600).default(300),
  /** The runner's listener, which each pod must fail to reach. */
  isolation_check: z
    .strictObject({ address: ListenerAddress.optional(), port: z.int().min(1).max(65_535).default(19_285) })
    .prefault({}),
  /** For a runner outside the cluster. The default is KUBECONFIG, and then the runner's own service account. */
  kubeconfig: Prose.optional(),
});
export type KubernetesConfig = z.infer<typeof KubernetesConfig>;

/** Undefined for a runner whose sandboxes are Docker's. */
export function clusterOf(runner: { sandbox: string; kubernetes?: KubernetesConfig }): KubernetesConfig | undefined {
  return runner.sandbox === "kubernetes" ? runner.kubernetes : undefined;
}
