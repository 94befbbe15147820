import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { join } from "shlex";
import { Git } from "../../git/git.js";
import { isPassing, type Client } from "../../proto/client.js";
import { BranchName } from "../../proto/forge.js";
import { parseGitUrl, repositoryIdentity, withoutUser } from "../../proto/git-url.js";
import { PushReply, RemoteList, RemoteName, type PushRequest } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { TaskView } from "../../proto/task.js";
import { connect } from "../connect.js";
import { parseFlag } from "../flags.js";
import { tell, type Options, type Report } from "../output.js";
import { taskReport } from "../render/task.js";
import { onInterrupt } from "../terminal/interrupt.js";

export interface PushOptions extends Options {
  pr?: boolean;
  draft?: boolean;
  repo?: string;
  branch?: string;
  base?: string;
}

export async function push(prefix: string, options: PushOptions): Promise<Report> {
  const request = pushRequestOf(options);
  const client = await connect(options, { current: true });
  const before = await client.get(taskPath(prefix), TaskView);
  const { id } = before;
  request.repository ??= await matchCheckout(client, before, process.cwd());

  const again = `The push may be part done, and a repeat is safe.\nNext: ${repeat(id, options)}`;
  using _interrupt = onInterrupt(options, () => ({ status: "cancelled", id, message: again }));
  const { task, notes } = await client.post(taskPath(id, "/push"), request, PushReply).catch((error: unknown) => {
    throw isPassing(error) ? new Failure(error.status, `${error.message}\n${again}`, { id }) : error;
  });
  for (const note of notes) tell(note);
  return taskReport({ ...task, notes: [...task.notes, ...notes] });
}

export function pushRequestOf(options: PushOptions): PushRequest {
  const base = parseFlag("--base", BranchName.optional(), options.base);
  const request: PushRequest = {
    repository: parseFlag("--repo", RemoteName.optional(), options.repo),
    branch: parseFlag("--branch", BranchName.optional(), options.branch),
    pull_request: options.pr ? { base, draft: options.draft ?? false } : undefined,
  };
  if (!options.pr && (options.draft || base !== undefined)) {
    throw new Failure("needs_context", "--base and --draft describe a pull request.\nNext: add --pr");
  }
  return request;
}

/** With a flag left out, it could finish the push somewhere else. */
function repeat(id: string, { pr, draft, base, branch, repo }: PushOptions): string {
  const flags = Object.entries({ pr, draft, base, branch, repo }).flatMap(([name, value]) =>
    typeof value === "string" ? [`--${name}`, value] : value ? [`--${name}`] : [],
  );
  return join(["countersign", "push", id, ...flags]);
}

/** The registered repository that is a remote of the task's checkout, `origin` first, unless the server knows its own. */
export async function matchCheckout(client: Client, task: TaskView, cwd: string): Promise<string | undefined> {
  if (!task.approval || task.remote || task.push) return undefined;
  const { id, repository } = task;
  const folder = isAbsolute(repository) && existsSync(repository) ? repository : cwd;
  const listing = await new Git(folder).text(["remote", "--verbose"]).catch(() => "");
  const remotes = [...listing.matchAll(/^(.+)\t(.+) \(push\)$/gm)]
    .sort((a, b) => Number(b[1] === "origin") - Number(a[1] === "origin"))
    .map(([, , url = ""]) => parseGitUrl(withoutUser(url)))
    .filter((parsed) => "url" in parsed);
  const { repositories } = await client.get("/remotes", RemoteList);
  for (const { url } of remotes) {
    const matches = repositories.filter((each) => {
      const registered = parseGitUrl(each.url);
      return "url" in registered && repositoryIdentity(registered.url) === repositoryIdentity(url);
    });
    const [match, other] = matches;
    if (match && !other) return match.name;
    if (other) {
      const names = matches.map(({ name }) => name).join(", ");
      throw new Failure("needs_context", `Several repositories fit task ${id}: ${names}.\nNext: add --repo NAME`, {
        id,
      });
    }
  }
  const token = remotes[0]?.url.protocol === "file:" ? "" : " --token-env VARIABLE";
  throw new Failure(
    "needs_context",
    `No remote of ${folder} is a registered repository, so the server has nowhere to push task ${id}.\nNext: countersign repo add ${remotes[0]?.address ?? "URL"}${token}, or add --repo NAME`,
    { id },
  );
}
