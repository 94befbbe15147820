import * as z from "zod";
import { AccessConfig, PublicUrl } from "./access-config.js";
import { Budgets } from "./budget.js";
import { listOf, Name, Prose, seconds, Version } from "./fields.js";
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
    providers: z.record(Name, ProviderConfig).default({}).describe("Where models are reached, by name."),
    routes: z.record(Name, RouteConfig).default({}).describe("Each names an agent, a provider, a model and an effort."),
    default_worker: Name.optional().describe("The route to try first when no rule names one."),
    reviewers: listOf(Name, 100).optional().describe("The only routes that may review, best first."),
    models: z
      .record(
        Prose.max(200),
        z.strictObject({ family: Name.describe("Its maker's family of models, such as `claude`.") }),
      )
      .default({})
      .describe("Models that the catalogue does not know, by the name that their provider's replies give."),
    ...ReviewKeys,
    ...LimitKeys,
    kinds: z
      .record(
        Name.refine((name) => name !== CHANGE, "change is built in, and cannot be replaced"),
        KindConfig,
      )
      .default({})
      .describe("Your own kinds of task, by name."),
    rules: listOf(Rule, 1000)
      .default([])
      .describe("The rule table. Each rule holds for a task that meets all of its conditions."),
    order: z.enum(["price", "file"]).optional().describe("The order in which the routes on one rung are tried."),
    judge: z
      .enum(["advise", "refuse"])
      .default("advise")
      .describe("What to do with work that is judged not worth delegating, when its caller names no worker."),
    private_repositories: listOf(Prose.max(200), 10_000)
      .default([])
      .describe("Only cleared providers may see these. Each is a registered name, or that of a checkout's folder."),
    budgets: Budgets.describe("Limits on spend."),
    check_drift: z.boolean().default(false).describe("Compare each pin with its provider's listing once a day."),
    public_url: PublicUrl.optional().describe("Where people reach the server, with no path."),
    access: AccessConfig.prefault({}).describe("How long sign-ins last, and how fast requests may come."),
    oidc: OidcConfig.optional().describe("Single sign-on."),
    tls: TlsConfig.prefault({}).describe("The server's certificate, or the proxy in front of it."),
    retention: RetentionConfig.prefault({}).describe(
      "How long each thing is kept: a duration with a unit, such as `90d`, or `forever`.",
    ),
    sandbox: SandboxLimits.prefault({}).describe("The limits on each sandbox."),
    network: NetworkConfig.prefault({}).describe("How the server reaches registries and forges."),
    forges: ForgesConfig.describe("Where the server may fetch and push."),
    schedules: z.record(Name, ScheduleConfig).default({}).describe("Tasks that start by the clock, by name."),
    triggers: Triggers.default({}).describe("Tasks that start from a forge's issues, by name."),
    webhooks: z.record(Name, WebhookConfig).default({}).describe("Where events are posted, by name."),
    setup: SetupConfig.prefault({}).describe("What may be reached while dependencies are installed."),
    runner: z
      .strictObject({
        slots: z.int().min(1).max(256).default(4).describe("Invocations at once on one runner."),
        base_image: Prose.optional().describe("What the worker image is built from. By default `node:22-bookworm`."),
        cache_mb: z
          .int()
          .min(0)
          .default(20_480)
          .describe("Disk for one runner's environments. Those in use are not removed."),
        labels: RunnerLabels.default([]).describe("What a task's `runs_on` can ask for."),
        memory_mb: z.int().min(1).optional().describe("The most that its sandboxes' memory limits may add up to."),
        min_free_mb: z
          .int()
          .min(0)
          .default(512)
          .describe("With less disk, it clears its caches, and then claims nothing."),
        standby_seconds: seconds(3600, { orZero: true })
          .default(300)
          .describe(
            "How long an idle Docker runner keeps two empty sandboxes ready for a task like its last. 0 turns that off.",
          ),
        sandbox: z.enum(["docker", "kubernetes"]).default("docker").describe("What runs its sandboxes."),
        kubernetes: KubernetesConfig.optional().describe("For `sandbox: kubernetes`."),
      })
      .refine(({ sandbox, kubernetes }) => sandbox === "docker" || kubernetes, {
        path: ["kubernetes"],
        error: "is needed, with a namespace and an image, when runner.sandbox is kubernetes",
      })
      .prefault({})
      .describe("The settings of each runner that reads this file."),
    fleet: FleetConfig.prefault({}).describe("The queue and its leases."),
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
