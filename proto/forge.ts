import * as z from "zod";
import { listOf, Prose } from "./fields.js";
import { parseGitUrl } from "./git-url.js";
import { Oid, Sha256 } from "./hash.js";
import { HostPattern, HttpUrl } from "./network.js";
import { orJust, spelt } from "./spellings.js";

/** What git takes for a branch, less the names that read as an option, a full ref or `HEAD`. */
export const BranchName = z
  .string()
  .max(200, "must be at most 200 characters")
  .refine(
    (name) =>
      name.isWellFormed() &&
      !/[\p{Cc}\p{Cf}\s~^:?*[\\]|\.\.|@\{|^-|^refs\/|^(HEAD|@)$|\.$/u.test(name) &&
      name.split("/").every((part) => part !== "" && !part.startsWith(".") && !part.endsWith(".lock")),
    "is not a name that a branch can have",
  );

/** `git` is any remote that has branches and no pull requests. */
export const ForgeKind = z.enum(["github", "gitlab", "gitea", "git"]);
export type ForgeKind = z.infer<typeof ForgeKind>;

const API_PATHS = { github: "/api/v3", gitlab: "/api/v4", gitea: "/api/v1", git: undefined };

const PUBLIC_FORGES: Partial<Record<string, { kind: ForgeKind; api_url?: string; lfs_hosts: string[] }>> = {
  "https://github.com": {
    kind: "github",
    api_url: "https://api.github.com",
    lfs_hosts: ["*.githubusercontent.com", "github-cloud.s3.amazonaws.com"],
  },
  "https://gitlab.com": { kind: "gitlab", lfs_hosts: ["storage.googleapis.com", "*.gitlab-static.net"] },
};

const RootUrl = Prose.transform((typed, context) => {
  const parsed = parseGitUrl(typed);
  if ("url" in parsed) return parsed.url.href.replace(/\/$/, "");
  context.addIssue(parsed.problem);
  return z.NEVER;
});

const ForgeHost = orJust(
  "url",
  z.strictObject({
    url: RootUrl.describe("The forge's root. For `kind: git`, any prefix of the repositories' URLs."),
    kind: spelt([{ const: "forgejo" }], (kind) => (kind === "forgejo" ? "gitea" : kind), ForgeKind)
      .optional()
      .describe("`git` is a remote with no pull requests, and the default but for github.com and gitlab.com."),
    api_url: HttpUrl.optional().describe("By default `/api/v3`, `/api/v4` or `/api/v1` below `url`, by kind."),
    lfs_hosts: listOf(HostPattern, 100).optional().describe("Where this host keeps LFS files, if not on itself."),
    ssh_config: z.string().startsWith("/", "must be an absolute path").optional().describe("A file for `ssh -F`."),
  }),
).transform(({ url, ssh_config, ...typed }, context) => {
  const known = PUBLIC_FORGES[url];
  const kind = typed.kind ?? known?.kind ?? "git";
  const apiPath = API_PATHS[kind];
  if (apiPath && !url.startsWith("http")) context.addIssue(`kind: ${kind} needs the forge's http or https URL`);
  if (!apiPath && typed.api_url) context.addIssue("api_url needs kind: github, gitlab or gitea");
  if (ssh_config && !url.startsWith("ssh:")) context.addIssue("ssh_config is only for an ssh URL");
  const api_url = apiPath && (typed.api_url ?? known?.api_url ?? url + apiPath).replace(/(?<!\/)\/+$/, "");
  return { url, kind, api_url, lfs_hosts: typed.lfs_hosts ?? known?.lfs_hosts ?? [], ssh_config };
});
export type ForgeHost = z.infer<typeof ForgeHost>;

const Identity = Prose.max(200).regex(/^[^<>\p{Cc}]+$/u, "must be one line, with no < or >");

/** The server's `forges` setting. */
export const ForgesConfig = z
  .strictObject({
    hosts: listOf(ForgeHost, 100)
      .prefault(Object.keys(PUBLIC_FORGES))
      .describe("The only hosts that repositories may be registered on."),
    branch_prefix: z
      .string()
      .max(100)
      .refine((prefix) => BranchName.safeParse(`${prefix}0`).success, "cannot start a branch's name")
      .default("countersign/")
      .describe("What the name of a pushed branch starts with."),
    lfs_limit_mb: z.int().min(0).max(3072).default(1024).describe("The most LFS content that one snapshot fetches."),
    author: z
      .strictObject({
        name: Identity.default("Countersign").describe("The name on its commits."),
        email: Identity.default("countersign@localhost").describe("The address on its commits."),
      })
      .prefault({})
      .describe("Who pushed commits are by."),
  })
  .prefault({});
export type ForgesConfig = z.infer<typeof ForgesConfig>;

export const CommitState = z.enum(["success", "failure"]);
export type CommitState = z.infer<typeof CommitState>;

/** Where an approved change was last pushed. */
export const Push = z.object({
  binding: Sha256,
  /** The registered repository. */
  repository: z.object({ id: z.string(), name: z.string() }).optional(),
  /** The ref of that repository that the task stood on, if it had no checkout. */
  ref: z.string().optional(),
  branch: z.string(),
  commit: Oid,
  pull_request: z.object({ number: z.int(), url: z.string(), base: z.string().optional() }).nullable(),
  /** Absent until the forge has taken a status for this commit. */
  commit_status: CommitState.optional(),
});
export type Push = z.infer<typeof Push>;
