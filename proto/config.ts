import * as z from "zod";
import { AccessConfig, PublicUrl } from "./access-config.js";
import { Budgets } from "./budget.js";
import { listOf, Name, Prose, Version } from "./fields.js";
import { ForgesConfig } from "./forge.js";
import { BUILT_IN_KINDS } from "./built-in-kinds.js";
import { CHANGE, KindConfig } from "./kind.js";
import { KubernetesConfig } from "./kubernetes-config.js";
import { NetworkConfig } from "./network.js";
import { OidcConfig } from "./oidc-config.js";
import { ProviderConfig } from "./provider.js";
import { SetupConfig } from "./registries.js";
import { RetentionConfig } from "./retention.js";
import { ReviewKeys } from "./review.js";
import { RouteConfig } from "./route.js";
import { LimitKeys, Rule } from "./routing.js";
import { SandboxLimits } from "./sandbox-limits.js";
import { FleetConfig, RunnerLabels } from "./scheduling.js";
import { TlsConfig } from "./tls-config.js";
import { ScheduleConfig, Triggers, WebhookConfig, type TriggerConfig } from "./trigger-config.js";

export const ServerConfig = z
  .strictObject({
    version: Version,
    providers: z.record(Name, ProviderConfig).default({}),
    routes: z.record(Name, RouteConfig).default({}),
    default_worker: Name.optional(),
    /** The only routes that may review, best first. */
    reviewers: listOf(Name, 100).optional(),
    /** Models that the catalogue does not know, by the name that their provider's replies give. */
    models: z.record(Prose.max(200), z.strictObject({ family: Name })).default({}),
    ...ReviewKeys,
    ...LimitKeys,
    kinds: z
      .record(
        Name.refine((name) => name !== CHANGE, "change is built in, and cannot be replaced"),
        KindConfig,
      )
      .default({}),
    rules: listOf(Rule, 1000).default([]),
    /** Of the routes on one rung. */
    order: z.enum(["price", "file"]).optional(),
    /** What to do with work that is judged not worth delegating, when its caller names no worker. */
    judge: z.enum(["advise", "refuse"]).default("advise"),
    /** By the name that each is registered under, or that its checkout's folder has. */
    private_repositories: listOf(Prose.max(200), 10_000).default([]),
    budgets: Budgets,
    /** Compare each pin with its provider's listing once a day. */
    check_drift: z.boolean().default(false),
    public_url: PublicUrl.optional(),
    access: AccessConfig.prefault({}),
    oidc: OidcConfig.optional(),
    tls: TlsConfig.prefault({}),
    retention: RetentionConfig.prefault({}),
    sandbox: SandboxLimits.prefault({}),
    network: NetworkConfig.prefault({}),
    forges: ForgesConfig,
    schedules: z.record(Name, ScheduleConfig).default({}),
    triggers: Triggers.default({}),
    webhooks: z.record(Name, WebhookConfig).default({}),
    setup: SetupConfig.prefault({}),
    runner: z
      .strictObject({
        slots: z.int().min(1).max(256).default(4),
        base_image: Prose.optional(),
        cache_mb: z.int().min(0).default(20_480),
        labels: RunnerLabels.default([]),
        /** The most that its sandboxes' limits may add up to. */
        memory_mb: z.int().min(1).optional(),
        min_free_mb: z.int().min(0).default(512),
        sandbox: z.enum(["docker", "kubernetes"]).default("docker"),
        kubernetes: KubernetesConfig.optional(),
      })
      .refine(({ sandbox, kubernetes }) => sandbox === "docker" || kubernetes, {
        path: ["kubernetes"],
        error: "is needed, with a namespace and an image, when runner.sandbox is kubernetes",
      })
      .prefault({}),
    fleet: FleetConfig.prefault({}),
  })
  .superRefine(({ providers, routes, default_worker, reviewers = [], rules, kinds, schedules, triggers }, context) => {
    const allKinds: Record<string, { output?: string }> = {
      [CHANGE]: { output: "delta" },
      ...BUILT_IN_KINDS,
      ...kinds,
    };
    const need = (key: string, known: object, name: string | undefined, path: PropertyKey[]): void => {
      if (name === undefined || Object.hasOwn(known, name)) return;
      context.addIssue({ code: "custom", path, message: `"${name}" is not under ${key}` });
    };
    for (const [name, route] of Object.entries(routes)) {
      need("providers", providers, route.provider, ["routes", name, "provider"]);
    }
    need("routes", routes, default_worker, ["default_worker"]);
    for (const [index, name] of reviewers.entries()) need("routes", routes, name, ["reviewers", index]);
    for (const [index, rule] of rules.entries()) {
      need("kinds", allKinds, rule.kind, ["rules", index, "kind"]);
      for (const name of rule.routes ?? []) need("routes", routes, name, ["rules", index, "routes"]);
    }
    for (const [key, launches] of [
      ["schedules", schedules],
      ["triggers", triggers],
    ] as const) {
      for (const [name, launch] of Object.entries<ScheduleConfig | TriggerConfig>(launches)) {
        for (const role of ["worker", "reviewer", "lead"] as const) {
          need("routes", routes, launch[role], [key, name, role]);
        }
        const { kind = CHANGE } = launch.task;
        const path = [key, name, "task", "kind"];
        need("kinds", allKinds, kind, path);
        if (key === "triggers" && kind in allKinds && allKinds[kind]?.output !== "delta") {
          context.addIssue({
            code: "custom",
            path,
            message: `"${kind}" gives an answer, and a pull request needs a change`,
          });
        }
      }
    }
  });
export type ServerConfig = Omit<z.infer<typeof ServerConfig>, "setup"> & { setup: SetupConfig };
