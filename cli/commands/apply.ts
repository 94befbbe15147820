import { buffer } from "node:stream/consumers";
import { CaseRename, isApplied, planApply } from "../../git/apply.js";
import { findCheckout, hasCommit, type Checkout } from "../../git/checkout.js";
import { DiskForms, NoDiskForm } from "../../git/disk-forms.js";
import { Journals } from "../../git/journal.js";
import type { Memo } from "../../git/memo.js";
import { objectId } from "../../git/objects.js";
import { differingPaths, readWorkingTree, type ScratchTree } from "../../git/snapshot.js";
import { uncommittedInSubmodules } from "../../git/submodules.js";
import { Delivery } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { deltaHashes, type FileVersion } from "../../proto/delta.js";
import { bindingOf } from "../../proto/evidence.js";
import { sha256 } from "../../proto/hash.js";
import { toRaw } from "../../proto/path.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import { Failure, messageOf } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { TaskView } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { connect } from "../connect.js";
import { createHome, homePath } from "../home.js";
import { tell, type Options, type Report } from "../output.js";
import { describeRollback } from "../recover.js";
import { taskReport } from "../render/task.js";
import { memoOf } from "../snapshot.js";

export async function apply(prefix: string, options: Options): Promise<Report> {
  const checkout = await findCheckout(process.cwd());
  return taskReport(await applyTo(checkout, await connect(options), prefix));
}

export async function applyTo(checkout: Checkout, client: Client, prefix: string): Promise<TaskView> {
  const path = taskPath(prefix, "/delivery");
  createHome();
  const journals = new Journals(homePath());
  const delivery = await journals.exclusively(checkout.root, async () => {
    journals.rollBack(checkout.root);
    const memo = memoOf(checkout);
    const [approved, tree] = await Promise.all([client.get(path, Delivery), readWorkingTree(checkout, memo)]);
    using current = tree;
    await write(client, current, memo, journals, approved);
    return approved;
  });
  const id = delivery.evidence.task;
  try {
    return await client.post(taskPath(id, "/applied"), { binding: delivery.approval.binding }, TaskView);
  } catch (error) {
    const message = `The change is in ${checkout.root}, but the server did not record that. ${messageOf(error)}\nTo record it: countersign apply ${id}`;
    throw new Failure("transport_error", message, { id, applied: true });
  }
}

async function write(
  client: Client,
  current: ScratchTree,
  memo: Memo,
  journals: Journals,
  delivery: Delivery,
): Promise<void> {
  const { root } = current.scratch.checkout;
  const { snapshot, delta, stacked_on: below = [] } = delivery;
  const id = delivery.evidence.task;
  const applyAll = [...below, id].map((task) => `countersign apply ${task}`).join(" && ");
  const contentOf = checkApproved(delivery);
  const refuse = (what: string, paths: string[], next: string): Failure =>
    new Failure("destination_changed", `Nothing was written: ${what}\nThe approved change is kept.\nNext: ${next}`, {
      id,
      applied: false,
      paths,
    });

  const [related, forms, inSubmodules] = await Promise.all([
    snapshot.base_commit === null || hasCommit(current, snapshot.base_commit),
    DiskForms.of(current.scratch, delta.changes),
    uncommittedInSubmodules(current, memo),
  ]);
  // A refresh would follow the registered repository, and come no nearer to this checkout.
  const meetRemote =
    snapshot.remote &&
    `countersign push ${id}; or, in a clone of ${snapshot.remote.name} with no changes, git fetch && git switch --detach ${String(snapshot.base_commit)} && ${applyAll}`;
  if (!related) {
    throw refuse(
      `${root} is not the task's repository, or is behind it: it lacks the commit ${String(snapshot.base_commit)}.`,
      [],
      meetRemote ?? `change into the repository that countersign show ${id} names`,
    );
  }

  const outside = current.tree === snapshot.tree ? [] : await movedPaths(client, id, current);
  const moved = [...outside, ...inSubmodules.edited];
  // This may be a repeat, or an earlier apply may have written everything and then failed to say so.
  const own = new Set(delta.changes.map(({ path }) => path));
  if ((delivery.applied || moved.every((path) => own.has(path))) && (await isApplied(forms, delta.changes))) return;
  if (moved.length > 0 && delivery.applied) {
    const what = `task ${id} was already applied, and this checkout has changed since: ${listSome(moved)}`;
    throw refuse(what, moved, `countersign diff ${id}, to see what it changed`);
  }
  if (moved.length > 0 && below.length > 0) {
    const what = `task ${id} was verified on top of ${listSome(below)}, which must be applied first. Different here: ${listSome(moved)}`;
    const restack = `if the checkout has moved besides, countersign refresh ${[...below, id].join(" ")}`;
    throw refuse(what, moved, meetRemote ?? `${applyAll}; ${restack}`);
  }
  if (moved.length > 0 && delivery.evidence.authority?.authored) {
    const what = `this checkout is neither the task's base nor its result, in which set-up writes any lock file. Different from the base: ${listSome(moved)}`;
    throw refuse(what, moved, `countersign push ${id}; or git stash --include-untracked, and repeat this`);
  }
  if (moved.length > 0) {
    const what = `the checkout has moved since the snapshot, so the gates never saw it. Changed: ${listSome(moved)}`;
    const first = inSubmodules.edited.length > 0 ? "commit or stash the changes inside submodules, then " : "";
    throw refuse(what, moved, meetRemote ?? `${first}countersign refresh ${id}`);
  }

  const widen = `git sparse-checkout add their folder, and repeat countersign apply ${id}`;
  const { steps, conflicts, sparse } = await planApply(forms, delta.changes, contentOf).catch((error: unknown) => {
    const rename = `rename it yourself with git mv, by way of a third name, then countersign refresh ${id}`;
    if (error instanceof CaseRename) throw refuse(error.message, error.paths, rename);
    throw error instanceof NoDiskForm ? refuse(error.message, [], error.why === "sparse" ? widen : byHand(id)) : error;
  });
  const absent = conflicts.filter((path) => sparse.includes(path));
  if (absent.length > 0) {
    const what = `the change deletes files that this sparse checkout leaves out: ${listSome(absent)}`;
    throw refuse(what, absent, widen);
  }
  const filtered = conflicts.filter((path) => forms.needsFilter(toRaw(path)));
  if (filtered.length > 0) {
    const what = `these cannot be compared with the snapshot, as their git filter cannot safely be run: ${listSome(filtered)}`;
    throw refuse(what, filtered, byHand(id));
  }
  if (conflicts.length > 0) {
    const what = `these differ on disk from what the snapshot holds (git may be ignoring them, or leaving them out of a sparse checkout): ${listSome(conflicts)}`;
    throw refuse(what, conflicts, `restore or move them, or ${widen}`);
  }
  try {
    journals.write(root, id, steps);
  } catch (error) {
    const rollback = journals.rollBack(root);
    const message = `The change could not be written: ${messageOf(error)}.\n${rollback ? describeRollback(rollback) : "Nothing was changed."}`;
    if (error instanceof Failure) throw new Failure(error.status, message, error.details);
    // What could not be rolled back may be part of the change.
    throw new Failure("transport_error", message, { id, applied: Boolean(rollback?.edited.length) });
  }
  if (sparse.length > 0) {
    tell(`Written outside the sparse checkout (stage them with git add --sparse): ${listSome(sparse)}`);
  }
}

/** The user's own git runs their filter, by their own choice. */
function byHand(id: string): string {
  return `if you trust the filter, from the repository's root: countersign diff ${id} --binary | git apply`;
}

/** Follows the hashes from the approval down to each file's bytes, so that nothing else can be written. */
function checkApproved({ approval, evidence, snapshot, delta, contents }: Delivery): (file: FileVersion) => Buffer {
  const stale = (what: string): Failure =>
    new Failure("approval_stale", `Nothing was written: ${what} is not what was approved.\nNext: run the task again`, {
      id: evidence.task,
      applied: false,
    });
  if (bindingOf(evidence) !== approval.binding) throw stale("the evidence");
  if (sourceSnapshotHash(snapshot) !== evidence.source_snapshot_hash) throw stale("the snapshot");
  if (deltaHashes(delta).projected_task_patch_hash !== evidence.projected_task_patch_hash) throw stale("the delta");
  return (file) => {
    const content = Buffer.from(contents[file.sha256] ?? "", "base64");
    if (sha256(content) !== file.sha256 || objectId({ type: "blob", content }) !== file.oid) {
      throw stale("a file's content");
    }
    return content;
  };
}

async function movedPaths(client: Client, id: string, current: ScratchTree): Promise<string[]> {
  return differingPaths(current, await buffer(await client.stream(taskPath(id, "/snapshot"))));
}
