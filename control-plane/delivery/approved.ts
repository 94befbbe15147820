import type { Mirror } from "../../git/mirror.js";
import type { SealedDelta } from "../../proto/delta.js";
import type { Approval, Evidence } from "../../proto/evidence.js";
import { Failure } from "../../proto/status.js";
import type { Task } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { failureFor } from "../endings.js";
import { loadCurrentDelta } from "../evidence/deltas.js";
import type { Fetched } from "../remotes/mirrors.js";
import type { Remote } from "../remotes/registry.js";
import type { Services } from "../services.js";
import { evidenceOf, isApproved } from "../tasks/binding.js";
import { undeliverable } from "../tasks/lifecycle/explain.js";

/** A change whose stored evidence and delta still have the hashes that were approved. */
export interface Approved {
  task: Task;
  approval: Approval;
  evidence: Evidence;
  delta: SealedDelta;
  /** The commit that it was made on. */
  base: string;
}

export async function loadApproved({ db }: Services, task: Task): Promise<Approved> {
  const { approval, snapshot } = task;
  const evidence = evidenceOf(task);
  if (!approval || !evidence || !isApproved(task, approval.binding)) {
    throw failureFor(undeliverable(task));
  }
  if (snapshot.base_commit === null) {
    throw new Failure(
      "needs_context",
      `Task ${task.id} started before its repository's first commit, so a commit of it would have no parent.\nNext: commit and git push, then countersign refresh ${task.id}`,
    );
  }
  return { task, approval, evidence, delta: await loadCurrentDelta(db, task), base: snapshot.base_commit };
}

/** Throws unless the remote has the base, and the gates saw exactly that commit. Returns the branches that hold it. */
export async function checkBase({ task, base }: Approved, { name }: Remote, fetched: Fetched): Promise<string[]> {
  const { mirror, defaultBranch } = fetched;
  const { id, snapshot } = task;
  const short = base.slice(0, 12);
  const holders = await mirror.refsHolding(base);
  if (holders.length === 0) {
    const next = snapshot.remote
      ? `countersign refresh ${id} --ref ${defaultBranch}`
      : `git push that commit and repeat this, or countersign refresh ${id} --ref origin/${defaultBranch}`;
    throw new Failure(
      "needs_context",
      `No branch or tag of ${name} holds ${short}, the base of task ${id}.\nNext: ${next}`,
    );
  }
  if ((await mirror.resolve(base, "tree")) !== snapshot.tree) {
    const [extra, next] = task.stacked_on?.length
      ? [
          `the tasks that it is stacked on: ${listSome(task.stacked_on)}`,
          `push and merge those, then ${snapshot.remote ? "" : "git pull and "}countersign refresh ${id}`,
        ]
      : [
          "uncommitted edits or untracked files",
          `commit and git push those, then countersign refresh ${id}; or, to leave them out, countersign refresh ${id} --ref ${short}`,
        ];
    throw new Failure(
      "needs_context",
      `Task ${id} has no committed base: its gates saw ${short} together with ${extra}.\nNext: ${next}`,
    );
  }
  return holders.flatMap((ref) => /^refs\/heads\/(.+)/.exec(ref)?.[1] ?? []);
}

/** Puts the approved tree into a mirror that has the base, and checks each new file's bytes there. */
export async function copyApproved(
  { repositories }: Services,
  { task, delta }: Approved,
  { bare }: Mirror,
): Promise<void> {
  const { snapshot_tree, result_tree, changes } = delta;
  const source = await repositories.open(task.snapshot.repository, [snapshot_tree, result_tree]);
  await bare.addPack(source.pack([result_tree], [snapshot_tree]));
  using objects = bare.objects();
  for (const { path, after } of changes) {
    if (!after || (await objects.sha256(after.oid)) === after.sha256) continue;
    throw new Failure("approval_stale", `The stored ${path} is not what was approved.\nNext: run the task again`);
  }
}
