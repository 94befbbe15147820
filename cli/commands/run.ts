import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { findCheckout, type Checkout } from "../../git/checkout.js";
import { GitError } from "../../git/git.js";
import { takeSnapshot, type LocalSnapshot } from "../../git/snapshot.js";
import type { HeldBack } from "../../git/stage.js";
import { RepositoryReply, type SubmitRequest } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { describeGate } from "../../proto/gate.js";
import { sha256 } from "../../proto/hash.js";
import type { Snapshot } from "../../proto/snapshot.js";
import { Failure } from "../../proto/status.js";
import { TaskView } from "../../proto/task.js";
import { clip, listSome } from "../../proto/text.js";
import { connect } from "../connect.js";
import { onInterrupt } from "../interrupt.js";
import { tell, type Options, type Report } from "../output.js";
import { describeScope } from "../render.js";
import { seeThrough } from "../review.js";
import { readTaskInput, type TaskFlags } from "../task-input.js";

export interface RunOptions extends Options, TaskFlags, Pick<SubmitRequest, "worker" | "reviewer" | "lead" | "mode"> {
  budget?: number;
  ref?: string;
  detach?: boolean;
}

const HELD_BACK: Record<HeldBack["reason"], string> = {
  secret: "Held back, as untracked files that look like secrets (git add one to send it)",
  filtered: "Not read from disk, as they need a git filter (if one has changed, git add it)",
  flagged: "Sent without their local edits, as they are marked assume-unchanged or skip-worktree",
  nested_repository: "Held back, as repositories of their own",
};

export async function run(goal: string | undefined, options: RunOptions): Promise<Report> {
  const { client, task, heldBack } = await submit(goal, options);
  const gates = task.required_gates.map((gate) => clip(describeGate(gate), 100));
  tell(`Task ${task.id}: ${task.worker.route} may change ${describeScope(task)}, and must pass: ${gates.join("; ")}`);
  const { document, text } = options.detach
    ? { document: task, text: `Next: countersign wait ${task.id}` }
    : await seeThrough(client, task, options);
  return { document: { ...document, held_back: heldBack }, text };
}

async function submit(
  goal: string | undefined,
  options: RunOptions,
): Promise<{ client: Client; task: TaskView; heldBack: HeldBack[] }> {
  let message = "No task was started.";
  using _interrupt = onInterrupt(options, () => ({ status: "cancelled", message }));
  const checkout = await findCheckout(process.cwd());
  const input = await readTaskInput(goal, options, checkout);
  const absent = (input.allowed_paths ?? []).filter(
    (path) => !existsSync(join(checkout.root, path.replace(/[^/]*[*?[{].*/, ""))),
  );
  if (absent.length > 0 && options.ref === undefined) tell(`Allowed, but not in the checkout yet: ${listSome(absent)}`);
  const client = await connect(options, { current: true });
  const { snapshot, heldBack } = await sendSnapshot(client, checkout, options.ref);
  for (const [reason, explanation] of Object.entries(HELD_BACK)) {
    const paths = heldBack.filter((file) => file.reason === reason).map(({ path }) => path);
    if (paths.length > 0) tell(`${explanation}: ${listSome(paths)}`);
  }

  const { worker, reviewer, lead, mode, budget } = options;
  const request: SubmitRequest = { task: input, snapshot, worker, reviewer, lead, mode, budget_usd: budget };
  message = "The task may have started.\nTo find it: countersign list\nTo cancel it: countersign cancel ID";
  return { client, task: await client.post("/tasks", request, TaskView), heldBack };
}

async function sendSnapshot(
  client: Client,
  checkout: Checkout,
  ref?: string,
): Promise<{ snapshot: Snapshot; heldBack: HeldBack[] }> {
  using local = await takeSnapshot(checkout, ref);
  const { base_commit, tree, policy_tree, lineage, heldBack } = local;
  const needed = [...new Set([tree, policy_tree, ...lineage.slice(0, 1)])];
  const key = sha256(`${hostname()}\0${checkout.commonDirectory}`);
  const trees = [...new Set([...needed, ...lineage])];
  const { id, known_trees } = await client.post("/repositories", { key, name: checkout.root, trees }, RepositoryReply);

  const wanted = needed.filter((oid) => !known_trees.includes(oid));
  const held = trees.filter((oid) => known_trees.includes(oid)).slice(0, 2);
  if (wanted.length > 0) await uploadPack(client, id, local, wanted, held);
  return { snapshot: { version: 1, repository: id, base_commit, tree, policy_tree, lineage }, heldBack };
}

function uploadPack(
  client: Client,
  repository: string,
  { git }: LocalSnapshot,
  wanted: string[],
  held: string[],
): Promise<void> {
  async function* pack(): AsyncGenerator<Buffer> {
    try {
      yield* git.pack(wanted, held);
    } catch (error) {
      throw error instanceof GitError
        ? new Failure("needs_context", `Cannot pack the snapshot: ${error.stderr}`)
        : error;
    }
  }
  return client.upload(`/repositories/${repository}/packs?trees=${wanted.join(",")}&held=${held.join(",")}`, pack());
}
