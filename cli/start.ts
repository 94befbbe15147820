import { existsSync } from "node:fs";
import { join } from "node:path";
import { findCheckout, type Checkout } from "../git/checkout.js";
import { forkPoint } from "../git/snapshot.js";
import type { HeldBack } from "../git/stage.js";
import type { SubmitRequest } from "../proto/api.js";
import type { Client } from "../proto/client.js";
import { RemoteName } from "../proto/remote.js";
import { Failure } from "../proto/status.js";
import { refusePathsInSubmodules } from "../proto/submodules.js";
import type { TaskInput } from "../proto/task-spec.js";
import { listSome } from "../proto/text.js";
import { connect } from "./connect.js";
import { parseFlag } from "./flags.js";
import { checkAllowedFiles } from "./model-boss/allowed-files.js";
import { tell, type Options } from "./output.js";
import { sendSnapshot } from "./snapshot.js";
import { remoteSnapshot } from "./snapshot/remote.js";
import { readTaskInput, type GivenTask, type TaskFlags } from "./task-input.js";

// Where a task starts from. Each way uploads what it needs, and stores no task.

export interface StartOptions extends Options, TaskFlags, Pick<SubmitRequest, "worker" | "reviewer" | "lead" | "mode"> {
  budget?: number;
  attempts?: number;
  firstGreen?: boolean;
  council?: SubmitRequest["council"];
  repo?: string;
  ref?: string;
  /** The branch or commit that a diff is against. */
  diff?: string;
  attach?: string[];
}

export interface Start extends Pick<SubmitRequest, "snapshot" | "authored_tree" | "against" | "attached" | "batch"> {
  client: Client;
  input: TaskInput;
  heldBack: HeldBack[];
}

/** How a start gets its task and its server. The task comes first, so that a mistake in it starts no server. */
export interface Starter {
  read(place: Pick<Checkout, "root" | "prefix">): Promise<GivenTask>;
  connect(): Promise<Client>;
}

type Revisions = Pick<StartOptions, "ref" | "diff">;

export function requestOf(start: Start, options: StartOptions): SubmitRequest {
  const { input: task, snapshot, authored_tree, against, attached, batch } = start;
  const { worker, reviewer, lead, mode, attempts, firstGreen: first_green, budget: budget_usd } = options;
  const staffing = { worker, reviewer, lead, mode, attempts, first_green, budget_usd };
  return { task, snapshot, authored_tree, against, attached, batch, council: options.council, ...staffing };
}

export function startOf(goal: string | undefined, options: StartOptions): Promise<Start> {
  if (options.attach) return fromAttachments(goal, options, options.attach);
  const starter: Starter = {
    read: (place) => readTaskInput(goal, options, place),
    connect: () => connect(options, { current: true }),
  };
  const { repo } = options;
  return repo === undefined ? fromCheckout(process.cwd(), starter, options) : fromRemote(repo, starter, options);
}

/** It needs no checkout, but obeys the policy of one that it is in. */
async function fromAttachments(goal: string | undefined, options: StartOptions, paths: string[]): Promise<Start> {
  const flag = (["repo", "ref", "diff", "allow"] as const).find((name) => options[name] !== undefined);
  if (flag) throw new Failure("needs_context", `Attachments take the place of a snapshot, so leave out --${flag}.`);
  const { checkoutFor, readAttachments, sendAttachments } = await import("./snapshot/attachments.js");
  const checkout = await checkoutFor(paths, process.cwd());
  const { input } = await readTaskInput(goal, options, checkout ?? { root: "", prefix: "" });
  const attachments = await readAttachments(paths, checkout);
  const client = await connect(options, { current: true });
  const snapshot = await sendAttachments(client, attachments, checkout);
  return { client, input, snapshot, attached: attachments.map(({ name }) => name), heldBack: [] };
}

export async function fromCheckout(folder: string, starter: Starter, options: Revisions): Promise<Start> {
  const checkout = await findCheckout(folder);
  const { input, exactFiles } = await starter.read(checkout);
  const absent = (input.allowed_paths ?? []).filter(
    (path) => !existsSync(join(checkout.root, path.replace(/[^/]*[*?[{].*/, ""))),
  );
  if (absent.length > 0 && options.ref === undefined) tell(`Allowed, but not in the checkout yet: ${listSome(absent)}`);
  const client = await starter.connect();
  const sent = await sendSnapshot(client, checkout, options.ref);
  refusePathsInSubmodules(input.allowed_paths, sent);
  if (options.ref === undefined) await checkAllowedFiles(checkout, { input, exactFiles }, sent);
  return { client, input, ...sent, against: await sendBase(client, checkout, options) };
}

/** The tree at which the snapshot's branch left `--diff`. */
async function sendBase(client: Client, checkout: Checkout, { diff, ref }: Revisions): Promise<string | undefined> {
  if (diff === undefined) return undefined;
  const base = await forkPoint(checkout, diff, ref);
  if (!base) {
    throw new Failure("needs_context", `--diff: "${diff}" is no commit that shares history with ${ref ?? "HEAD"}.`);
  }
  return (await sendSnapshot(client, checkout, base, { quiet: true })).snapshot.tree;
}

/** The snapshot is where the checkout left `--ref`, so that later commits there do not count as undone. */
export async function fromOwnChange(goal: string | undefined, options: StartOptions): Promise<Start> {
  const checkout = await findCheckout(process.cwd());
  const given = await readTaskInput(goal, options, checkout);
  const client = await connect(options, { current: true });
  const base = (await forkPoint(checkout, options.ref ?? "HEAD")) ?? options.ref;
  const { snapshot } = await sendSnapshot(client, checkout, base, { quiet: true });
  const changed = await sendSnapshot(client, checkout);
  await checkAllowedFiles(checkout, given, changed);
  return { client, input: given.input, snapshot, authored_tree: changed.snapshot.tree, heldBack: changed.heldBack };
}

/** With no checkout, the paths in flags start from the repository's root. */
export async function fromRemote(repo: string, starter: Starter, options: Revisions): Promise<Start> {
  const name = parseFlag("--repo", RemoteName, repo);
  const { input } = await starter.read({ root: "", prefix: "" });
  const client = await starter.connect();
  const snapshot = await remoteSnapshot(client, name, options.ref, input.allowed_paths);
  const against = options.diff === undefined ? undefined : (await remoteSnapshot(client, name, options.diff)).tree;
  if (against !== undefined && !snapshot.lineage.includes(against)) {
    const next = "bring the branch up to date, or give the commit that it forked from";
    throw new Failure(
      "needs_context",
      `--diff: ${String(options.diff)} is not in the branch's history.\nNext: ${next}`,
    );
  }
  return { client, input, snapshot, against, heldBack: [] };
}
