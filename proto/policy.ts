import * as z from "zod";
import { listOf, Name, Prose, RepositoryPath, seconds, Variables, Version } from "./fields.js";
import { Command, Gate, GateInput, isCutShort, MAX_GATES, WHOLE_COMMANDS } from "./gate.js";
import { ReviewKeys, ReviewPolicy } from "./review.js";
import { LimitKeys } from "./routing.js";
import { spelt, TEXT, FLAG, NAMES } from "./spellings.js";

export const POLICY_FILE = ".countersign.yaml";

const isRecord = (value: unknown): value is object => typeof value === "object" && !Array.isArray(value);

/** Tells a Dockerfile from an image, since `image` takes either. */
const DOCKERFILE = /^\.\/|(^|[/.])(Dockerfile|Containerfile|dockerfile)(\.[\w.-]+)?$/;

const ImageFile = spelt(
  [TEXT],
  (value) => (typeof value !== "string" ? value : DOCKERFILE.test(value) ? { dockerfile: value } : { name: value }),
  z
    .strictObject({
      name: Prose.regex(/^\w[\w./:@-]{0,400}$/, "must be an image, such as python:3.12, or a Dockerfile")
        .optional()
        .describe("An image with glibc, such as `python:3.12`."),
      dockerfile: RepositoryPath.optional().describe("A Dockerfile in the repository."),
      context: RepositoryPath.optional().describe("The folder that the Dockerfile is built in. By default the root."),
    })
    .refine((image) => Boolean(image.name) !== Boolean(image.dockerfile), "give name or dockerfile")
    .refine((image) => !(image.name && image.context), "context is only for a dockerfile"),
);

const Paths = listOf(RepositoryPath, 1000).default([]);

const Step = z.strictObject({
  argv: Command.describe("A command line, or a list of words."),
  cwd: RepositoryPath.default(".").describe("Where it runs, from the repository's root."),
});
const RunStep = z.strictObject({ run: Step.shape.argv, cwd: Step.shape.cwd });

const Commands = listOf(
  spelt(
    [Command, RunStep],
    (value) => {
      if (!isRecord(value)) return { argv: value };
      const { run, ...rest } = value as { run?: unknown };
      return { argv: run, ...rest };
    },
    Step,
  ),
  32,
).refine(([first, second]) => !(second && first && isCutShort(first)), `${WHOLE_COMMANDS}, as in [npm ci]`);

const SetupFile = spelt(
  [FLAG, Commands],
  (value) =>
    typeof value === "boolean"
      ? { run: value ? undefined : [] }
      : isRecord(value) && !("argv" in value)
        ? value
        : { run: value },
  z
    .strictObject({
      run: Commands.optional().describe(
        "The commands that install dependencies. By default they are detected from lock files.",
      ),
      inputs: Paths.describe("More files that set-up reads. A change to one builds the environment again."),
      env: Variables.default({}).describe("Variables for set-up, and for all that runs afterwards."),
      update: Commands.default([]).describe(
        "For an installer that is not detected: what to run after a worker changes the `manifests`.",
      ),
      manifests: Paths.describe("The files that list dependencies, for `update`."),
      locks: Paths.describe("The files that `update` writes."),
    })
    .refine((setup) => setup.update.length > 0 === setup.manifests.length > 0, "update and manifests go together"),
);

export const SERVICE_PRESETS = ["postgres", "postgresql", "redis"] as const;

const ServiceFile = z.strictObject({
  run: Command.optional().describe("The command that starts it. `postgres` and `redis` need none."),
  ready: Command.optional().describe("A command that passes once it is up."),
  port: z.int().min(1024).max(65_535).optional().describe("The port on which it listens once it is up."),
  env: Variables.default({}).describe("Variables for all services, the worker and the gates."),
  timeout_seconds: seconds(3600).default(60).describe("How long it may take to be ready."),
  image: z.never("a service runs in the sandbox itself, so install its program in the repository's image").optional(),
});

const ServicesFile = spelt(
  [TEXT, NAMES],
  (value) => {
    if (isRecord(value)) return value;
    const names = [value].flat();
    return names.every((name) => typeof name === "string")
      ? Object.fromEntries(names.map((name) => [name, {}]))
      : value;
  },
  z.record(Name, ServiceFile).superRefine((services, context) => {
    if (Object.keys(services).length > 8) context.addIssue("may hold at most 8 services");
    for (const [name, { run, ready, port }] of Object.entries(services)) {
      const message = run
        ? !ready && !port && "needs ready, a command that passes once it is up, or the port that it listens on"
        : !SERVICE_PRESETS.some((preset) => preset === name) && "needs run; only postgres and redis are built in";
      if (message) context.addIssue({ code: "custom", path: [name], message });
    }
  }),
);

export const PolicyFile = z.strictObject({
  version: Version,
  gates: listOf(GateInput, MAX_GATES).default([]).describe("Commands that every change must pass."),
  protect: Paths.describe("The files, folders and globs that no worker may change."),
  image: ImageFile.optional().describe("The image or Dockerfile that sandboxes start from."),
  setup: SetupFile.optional().describe(
    "How dependencies are installed: commands, the full form, or `false` for not at all.",
  ),
  services: ServicesFile.optional().describe("Programs that run beside the worker and the gates, by name."),
  ...ReviewKeys,
  ...LimitKeys,
});
export type PolicyFile = z.infer<typeof PolicyFile>;

const Strings = z.array(z.string());
const StoredCommand = z.object({ argv: Strings, cwd: z.string() });
const StoredVariables = z.record(z.string(), z.string());

/** The policy as a task stores it, and as its binding covers it. */
export const Policy = ReviewPolicy.extend({
  gates: z.array(Gate),
  protect: Strings,
  image: z
    .object({ name: z.string().optional(), dockerfile: z.string().optional(), context: z.string().optional() })
    .optional(),
  setup: z
    .object({
      run: z.array(StoredCommand).optional(),
      inputs: Strings,
      env: StoredVariables,
      update: z.array(StoredCommand),
      manifests: Strings,
      locks: Strings,
    })
    .optional(),
  services: z
    .record(
      z.string(),
      z.object({
        run: Strings.optional(),
        ready: Strings.optional(),
        port: z.int().optional(),
        env: StoredVariables,
        timeout_seconds: z.number(),
      }),
    )
    .optional(),
});
export type Policy = z.infer<typeof Policy>;
