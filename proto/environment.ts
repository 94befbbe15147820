import * as z from "zod";
import { Oid } from "./hash.js";

const Strings = z.array(z.string());
const Variables = z.record(z.string(), z.string());

/** Where set-up installs programs. It is first on `PATH`. */
export const LOCAL_PREFIX = "/home/worker/.local";

export const SetupStep = z.object({
  argv: Strings,
  cwd: z.string(),
  /** For a detected step: the toolchain that it needs. Without that, a step that is not `required` is passed over. */
  needs: z.object({ program: z.string(), for: z.string(), required: z.boolean() }).optional(),
});
export type SetupStep = z.infer<typeof SetupStep>;

export const Service = z.object({
  name: z.string(),
  argv: Strings,
  ready: Strings,
  timeout_seconds: z.number(),
});
export type Service = z.infer<typeof Service>;

/** Makes a private environment from the shared one, for dependencies that nobody has reviewed yet. */
export const Update = z.object({
  /** The shared environment's input files, with the changed manifests and lock files in their places. */
  inputs: Oid,
  /** They run no install script. */
  steps: z.array(SetupStep),
  /** What the steps may write. */
  locks: Strings,
  /** Those of the `locks` that change through set-up alone, and hold none of the worker's own work. */
  regenerated: Strings,
  /** False until set-up has written the lock files and they have joined the delta. */
  locked: z.boolean(),
});
export type Update = z.infer<typeof Update>;

export const CustomImage = z.union([
  z.object({ name: z.string() }),
  /** `context` is a tree of only the files that the Dockerfile copies, and of the Dockerfile itself. */
  z.object({ dockerfile: z.string(), context: Oid }),
]);
export type CustomImage = z.infer<typeof CustomImage>;

/** The Dockerfile's name in its `context`. */
export const CONTEXT_DOCKERFILE = ".countersign.Dockerfile";

/** How to make what a task's sandboxes start from, and what runs beside its agent and gates. */
export const Environment = z.object({
  version: z.literal(1),
  image: CustomImage.optional(),
  /** A tree of the only files that set-up sees. */
  inputs: Oid,
  steps: z.array(SetupStep),
  /** For set-up, and for all that runs afterwards. */
  env: Variables,
  /** Only for what runs afterwards, with no registry. */
  offline_env: Variables,
  path: z.object({ before: Strings, after: Strings }),
  services: z.array(Service),
  /** For a stacked task: the dependencies that the tasks below it changed. */
  update: Update.optional(),
  /** What the control plane needs to tell whether a delta changes the inputs. */
  origin: z.object({
    tree: Oid,
    folders: Strings,
    /** Patterns for its inputs, and for files that could turn out to be manifests. */
    watched: Strings,
    candidates: Strings,
  }),
});
export type Environment = z.infer<typeof Environment>;
