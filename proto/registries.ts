import * as z from "zod";
import { listOf, Prose, seconds, SecretVariable } from "./fields.js";
import { HostPattern, HttpUrl } from "./network.js";
import { orJust } from "./spellings.js";

/** On a reply that the control plane made itself, in place of a registry's. */
export const PROBLEM_HEADER = "x-countersign-problem";

export const RegistryProblem = z.object({
  /** `unreachable` may pass by itself. The others need a change of setting. */
  kind: z.enum(["refused", "denied", "unreachable"]),
  message: z.string(),
});
export type RegistryProblem = z.infer<typeof RegistryProblem>;

const RegistryUrl = HttpUrl.refine(
  (url) => !/^[^/]*\/\/[^/]*@/.test(url),
  "must hold no password; give username, and token_env or token_file",
).transform((url) => new URL(url).href.replace(/(?<!\/)\/*$/, "/"));

const RegistryConfig = orJust(
  "url",
  z
    .strictObject({
      url: RegistryUrl.describe("Where it is."),
      username: Prose.optional().describe("With it the token is sent as a password, and without it as a bearer token."),
      token_env: SecretVariable.optional().describe("The variable that holds its token."),
      token_file: Prose.optional().describe("The file that holds its token."),
    })
    .refine((registry) => !(registry.token_env && registry.token_file), "give token_env or token_file, not both"),
);

/** `authorization` is only ever taken from the user's own settings, and cannot be written in the configuration. */
export type RegistryConfig = z.infer<typeof RegistryConfig> & { authorization?: { value: string; source: string } };

/** The server's `setup` setting. */
export const SetupConfig = z.strictObject({
  registries: z
    .record(z.string().regex(/^@?\w[\w.-]{0,213}$/, "must be a name, or an npm scope"), RegistryConfig)
    .default({})
    .describe("Mirrors and private registries, by name or by npm scope."),
  allow_hosts: listOf(HostPattern, 1000)
    .default([])
    .describe("Other hosts that set-up may reach, such as `*.example.com`."),
  timeout_seconds: seconds(24 * 3600)
    .default(1800)
    .describe("How long set-up may take."),
});
export type SetupConfig = Omit<z.infer<typeof SetupConfig>, "registries"> & {
  registries: Record<string, RegistryConfig>;
};

/** What a runner is told of that setting. It holds no secret. */
export const SetupSettings = z.object({
  timeout_seconds: z.number(),
  allow_hosts: z.array(z.string()),
  /** The registry of each npm scope. */
  scopes: z.record(z.string(), z.string()),
});
export type SetupSettings = z.infer<typeof SetupSettings>;
