import { buffer } from "node:stream/consumers";
import { isApplied, planApply } from "../../git/apply.js";
import { findCheckout, hasCommit, type Checkout } from "../../git/checkout.js";
import { Journals } from "../../git/journal.js";
import { objectId } from "../../git/objects.js";
import { differingPaths, readWorkingTree, type ScratchTree } from "../../git/snapshot.js";
import { Delivery } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { deltaHashes, type FileVersion } from "../../proto/delta.js";
import { bindingOf } from "../../proto/evidence.js";
import { sha256 } from "../../proto/hash.js";
import { sourceSnapshotHash } from "../../proto/snapshot.js";
import { Failure, messageOf } from "../../proto/status.js";
import { TaskView } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { connect } from "../connect.js";
import { taskPath } from "../follow.js";
import { createHome, homePath } from "../home.js";
import type { Options, Report } from "../output.js";
import { describeRollback } from "../recover.js";
import { taskReport } from "../render.js";

export async function apply(prefix: string, options: Options): Promise<Report> {
  const checkout = await findCheckout(process.cwd());
  const client = await connect(options);
  const path = taskPath(prefix, "/delivery");
  createHome();
  const journals = new Journals(homePath());
  const delivery = await journals.exclusively(checkout.root, async () => {
    journals.rollBack(checkout.root);
    const [approved, tree] = await Promise.all([client.get(path, Delivery), readWorkingTree(checkout)]);
    using current = tree;
    await write(client, checkout, current, journals, approved);
    return approved;
  });
  const id = delivery.evidence.task;
  try {
    return taskReport(await client.post(taskPath(id, "/applied"), { binding: delivery.approval.binding }, TaskView));
  } catch (error) {
    const message = `The change is in ${checkout.root}, but the server did not record that. ${messageOf(error)}\nTo record it: countersign apply ${id}`;
    throw new Failure("transport_error", message, { id, applied: true });
  }
}

async function write(
  client: Client,
  checkout: Checkout,
  current: ScratchTree,
  journals: Journals,
  delivery: Delivery,
): Promise<void> {
  const { root } = checkout;
  const { snapshot, delta } = delivery;
  const id = delivery.evidence.task;
  const contentOf = checkApproved(delivery);
  const refuse = (what: string, paths: string[], next: string): Failure =>
    new Failure("destination_changed", `Nothing was written: ${what}\nThe approved change is kept.\nNext: ${next}`, {
      id,
      applied: false,
      paths,
    });

  if (snapshot.base_commit !== null && !(await hasCommit(checkout, snapshot.base_commit))) {
    throw refuse(
      `${root} is not the task's repository: it lacks the commit ${snapshot.base_commit}.`,
      [],
      `change into the repository that countersign show ${id} names`,
    );
  }

  const moved = current.tree === snapshot.tree ? [] : await movedPaths(client, id, current);
  // This may be a repeat, or an earlier apply may have written everything and then failed to say so.
  const own = new Set(delta.changes.map(({ path }) => path));
  if ((delivery.applied || moved.every((path) => own.has(path))) && isApplied(root, delta.changes)) return;
  if (moved.length > 0 && delivery.applied) {
    const what = `task ${id} was already applied, and this checkout has changed since: ${listSome(moved)}`;
    throw refuse(what, moved, `countersign diff ${id}, to see what it changed`);
  }
  if (moved.length > 0) {
    const what = `the checkout has moved since the snapshot, so the gates never saw it. Changed: ${listSome(moved)}`;
    throw refuse(what, moved, `put those back and repeat countersign apply ${id}, or run the task again`);
  }

  const { steps, conflicts } = planApply(root, delta.changes, contentOf);
  if (conflicts.length > 0) {
    const what = `these differ on disk from what the snapshot holds (git may be ignoring or filtering them, or leaving them out of a sparse checkout): ${listSome(conflicts)}`;
    throw refuse(
      what,
      conflicts,
      `restore or move them, or git sparse-checkout add their folder, and repeat countersign apply ${id}`,
    );
  }
  try {
    journals.write(root, id, steps);
  } catch (error) {
    const rollback = journals.rollBack(root);
    const message = `The change could not be written: ${messageOf(error)}.\n${rollback ? describeRollback(rollback) : "Nothing was changed."}`;
    throw new Failure("transport_error", message, { id, applied: false });
  }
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

async function movedPaths(client: Client, id: string, { git, tree }: ScratchTree): Promise<string[]> {
  const [then, now] = await Promise.all([
    client.stream(taskPath(id, "/snapshot")).then(buffer),
    git.bytes(["ls-tree", "-r", "-z", tree]),
  ]);
  return differingPaths(then, now);
}
