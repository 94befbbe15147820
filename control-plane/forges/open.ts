import type { Link } from "../remotes/link.js";
import type { Forge } from "./forge.js";
import { Gitea } from "./gitea.js";
import { GitHub } from "./github.js";
import { GitLab } from "./gitlab.js";

const FORGES = { github: GitHub, gitlab: GitLab, gitea: Gitea };

/** Undefined for a plain git remote. */
export function openForge(link: Link, stopping: AbortSignal): Forge | undefined {
  const { kind } = link.location.host;
  return kind === "git" ? undefined : new FORGES[kind](link, stopping);
}
