import type { Actor } from "../../proto/actor.js";
import type { Push } from "../../proto/forge.js";
import { canonicalJson } from "../../proto/hash.js";
import { RECEIPT_HEADER } from "../../proto/receipt.js";
import type { PushRequest } from "../../proto/remote.js";
import { Failure, splitNext } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { count, listSome } from "../../proto/text.js";
import type { Forge } from "../forges/forge.js";
import { openForge } from "../forges/open.js";
import { withLock } from "../lock.js";
import { loadReceipt } from "../receipts/check.js";
import { openRemote, type Remote } from "../remotes/registry.js";
import type { Services } from "../services.js";
import { findTask } from "../tasks/lookup.js";
import { detailTask } from "../tasks/queries.js";
import { changeTask } from "../tasks/transaction.js";
import { checkBase, copyApproved, loadApproved, type Approved } from "./approved.js";
import { TaskBranch } from "./branch.js";
import { commitMessage, describeChange, title } from "./describe.js";
import { chooseBase, findPullRequest, openOrUpdate } from "./pull-request.js";
import { unmetPolicy } from "./unmet.js";

interface Order extends PushRequest {
  /** The issue that a new pull request resolves. */
  closes?: number;
}

/**
 * Delivers an approved change as a branch, and perhaps a pull request. Each step first looks at what the remote has,
 * so a repeat finishes whatever an earlier push left undone. Returns what the caller should be told.
 */
export function push(services: Services, id: string, request: Order, by: Actor): Promise<string[]> {
  return withLock(services, id, async () => {
    const approved = await loadApproved(services, await findTask(services.db, id));
    const progress: Progress = {};
    try {
      return await deliver(services, approved, request, by, progress);
    } catch (error) {
      throw error instanceof Failure ? withProgress(error, id, progress.done) : error;
    } finally {
      if (progress.done) await record(services, id, progress.done, by);
    }
  });
}

/** What has reached the remote. It is recorded even if a later step fails. */
interface Progress {
  done?: Push;
}

async function deliver(
  services: Services,
  approved: Approved,
  request: Order,
  by: Actor,
  progress: Progress,
): Promise<string[]> {
  const { task, approval, delta, base: parent } = approved;
  const remote = await chooseRemote(services, task, request.repository);
  const receipt = await loadReceipt(services, task);
  const fetched = await services.mirrors.fetch(remote);
  const branch = await TaskBranch.choose(services, task, remote, fetched, request.branch);
  const earlier = task.push?.repository?.id === remote.id && task.push.branch === branch.name ? task.push : undefined;
  const forge = request.pull_request || earlier?.pull_request ? requireForge(services, remote) : undefined;
  const existing = forge && (await findPullRequest(forge, branch, earlier?.pull_request?.number));
  const commit = await fetched.mirror.writeCommit({
    tree: delta.result_tree,
    parent,
    author: services.config.forges.author,
    at: new Date(approval.at),
    headers: receipt && { [RECEIPT_HEADER]: canonicalJson(receipt.envelope) },
    message: commitMessage(approved, receipt),
  });
  const done: Push = {
    binding: approval.binding,
    repository: { id: remote.id, name: remote.name },
    ref: task.snapshot.remote?.ref,
    branch: branch.name,
    commit,
    pull_request: existing ? { number: existing.number, url: existing.url, base: existing.base } : null,
    commit_status: earlier?.commit === commit ? earlier.commit_status : undefined,
  };
  if (existing && existing.state !== "open") {
    const ended = `The pull request ${existing.url} is ${existing.state}`;
    // At a commit that is not the task's, someone has added to what was last pushed.
    const carried = existing.commit && branch.own.includes(existing.commit) ? existing.commit : earlier?.commit;
    if (existing.state === "closed" || (carried !== commit && existing.commit !== commit)) {
      const next = `${existing.state === "closed" ? "reopen it, or " : ""}countersign push ${task.id} --pr --branch NEW`;
      throw new Failure("destination_changed", `${ended}.\nNext: ${next}`);
    }
    progress.done = done;
    return [`${ended}, so nothing was sent.`];
  }

  if (earlier?.commit === commit && !fetched.branches.has(branch.name)) {
    const [holder] = await fetched.mirror.refsHolding(commit);
    if (holder) {
      return [`The branch ${branch.name} was merged into ${holder.replace("refs/heads/", "")}, so nothing was sent.`];
    }
  }

  branch.checkWritable();
  const holders = (await checkBase(approved, remote, fetched)).filter((name) => name !== branch.name);
  const base =
    forge && chooseBase(approved, fetched, holders, { asked: request.pull_request?.base, earlier: existing?.base });
  const unmet = await unmetPolicy(services, task, receipt, fetched);
  await copyApproved(services, approved, fetched.mirror);
  await branch.moveTo(commit, by);
  progress.done = done;

  if (forge && base !== undefined) {
    const { number, url } = await openOrUpdate(
      forge,
      existing,
      {
        branch: branch.name,
        base,
        title: title(task.spec.goal),
        body: describeChange(approved, await detailTask(services.db, task.id), commit, unmet, receipt),
        draft: request.pull_request?.draft ?? false,
      },
      request.closes,
    );
    done.pull_request = { number, url, base };
    const [state, description] =
      unmet.length > 0
        ? (["failure", "Approved without checks that the default branch requires"] as const)
        : (["success", `${count(task.spec.gates.length, "gate")} passed, and task ${task.id} was approved`] as const);
    if (done.commit_status !== state) await forge.setStatus({ commit, branch: branch.name, state, description, url });
    done.commit_status = state;
  }
  if (unmet.length === 0) return [];
  return [
    `${fetched.defaultBranch} requires what this task did not check: ${listSome(unmet)}\nTo check it: ${task.snapshot.remote ? "" : "git pull, then "}countersign refresh ${task.id}`,
  ];
}

async function record(services: Services, id: string, done: Push, by: Actor): Promise<void> {
  await changeTask(services, id, (change) => {
    if (change.task.approval?.binding === done.binding) return change.dispatch({ type: "pushed", push: done, by });
    throw new Failure(
      "approval_stale",
      `Task ${id} changed while it was being pushed, so the branch ${done.branch} holds the change that was approved before.\nNext: countersign show ${id}; a later push replaces that commit`,
      { id, push: done },
    );
  });
}

function chooseRemote(services: Services, { id, push, snapshot }: Task, name?: string): Promise<Remote> {
  if (name !== undefined) return openRemote(services, { name });
  const known = push?.repository?.id ?? (snapshot.remote && snapshot.repository);
  if (known !== undefined) return openRemote(services, { id: known });
  throw new Failure("needs_context", `Task ${id} started from a checkout.\nNext: countersign push ${id} --repo NAME`);
}

function requireForge({ stopping, configPath }: Services, { name, link }: Remote): Forge {
  const forge = openForge(link, stopping);
  if (forge) return forge;
  throw new Failure(
    "needs_context",
    `${name} is a plain git remote, which has no pull requests.\nNext: leave out --pr; or, if it is on a forge, set that host's kind under forges.hosts in ${configPath}`,
  );
}

function withProgress({ status, message, details }: Failure, id: string, done: Push | undefined): Failure {
  const { cause, next = "repeat the same command" } = splitNext(message);
  const state = done
    ? `The branch ${done.branch} was pushed${done.pull_request ? `, and has the pull request ${done.pull_request.url}` : ""}. A repeat finishes the rest.`
    : "The approved change is kept.";
  return new Failure(status, `${cause}\n${state}\nNext: ${next}`, { ...details, id, push: done ?? null });
}
