import { isIP } from "node:net";
import * as z from "zod";
import { listOf, Prose, seconds } from "./fields.js";

const ObjectName = z
  .string()
  .regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, "a name may hold lower-case letters, digits, dots and dashes");
const Image = z.string().regex(/^\S{1,500}$/, "must be an image's name, with its tag or digest");
const Pairs = z.record(Prose.max(317), z.string());

const Toleration = z.strictObject({
  key: z.string().optional().describe("The taint's key."),
  operator: z.enum(["Equal", "Exists"]).optional().describe("How the taint's value is matched."),
  value: z.string().optional().describe("The taint's value."),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional().describe("The taint's effect."),
  tolerationSeconds: z.int().optional().describe("How long a pod stays once the taint is added."),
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
  namespace: ObjectName.describe("Where the sandboxes' pods go. Keep it for them alone."),
  image: Image.describe("The sandbox image, made by `countersign image --for-pods`."),
  images: z
    .record(Image, Image)
    .default({})
    .describe("For each `image` that a repository may name, the prebuilt one that takes its place."),
  image_pull_policy: z
    .enum(["IfNotPresent", "Always", "Never"])
    .default("IfNotPresent")
    .describe("When a node pulls the image."),
  image_pull_secrets: listOf(ObjectName, 20).default([]).describe("The names of secrets in `namespace`."),
  runtime_class_name: ObjectName.optional().describe("A RuntimeClass, such as gVisor's or Kata's."),
  architecture: z
    .enum(["amd64", "arm64"])
    .optional()
    .describe("Of the nodes that run sandboxes. By default the runner's own."),
  node_selector: Pairs.default({}).describe("The labels that a pod's node must have."),
  tolerations: z.array(Toleration).default([]).describe("Added to each pod, as Kubernetes spells them."),
  labels: Pairs.default({}).describe("Added to each pod."),
  annotations: Pairs.default({}).describe("Added to each pod."),
  requests: z
    .strictObject({
      cpus: z.number().min(0.001).default(0.25).describe("Processor cores."),
      memory_mb: z.int().min(1).default(512).describe("Memory."),
    })
    .prefault({})
    .describe("What the scheduler sets aside for a worker. Its limits are those under `sandbox`."),
  start_timeout_seconds: seconds(3600).default(300).describe("For a pod to be scheduled, pull its image and start."),
  isolation_check: z
    .strictObject({
      address: ListenerAddress.optional().describe(
        "By default the runner's first address. A runner outside the cluster must give it.",
      ),
      port: z.int().min(1).max(65_535).default(19_285).describe("The port that it listens on."),
    })
    .prefault({})
    .describe("The runner's listener, which each pod must fail to reach."),
  kubeconfig: Prose.optional().describe(
    "For a runner outside the cluster. By default `KUBECONFIG`, and then the runner's service account.",
  ),
});
export type KubernetesConfig = z.infer<typeof KubernetesConfig>;

/** Undefined for a runner whose sandboxes are Docker's. */
export function clusterOf(runner: { sandbox: string; kubernetes?: KubernetesConfig }): KubernetesConfig | undefined {
  return runner.sandbox === "kubernetes" ? runner.kubernetes : undefined;
}
