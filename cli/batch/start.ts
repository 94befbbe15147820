import { findCheckout } from "../../git/checkout.js";
import type { Client } from "../../proto/client.js";
import { RemoteList } from "../../proto/remote.js";
import { Failure } from "../../proto/status.js";
import { TaskInput } from "../../proto/task-spec.js";
import { refuseOversized, type BatchRequest } from "../../proto/tree.js";
import { connect } from "../connect.js";
import { remoteSnapshot } from "../snapshot/remote.js";
import { fromCheckout, fromRemote, type Start, type Starter, type StartOptions } from "../start.js";
import { readTaskInput, withFlags } from "../task-input.js";
import { listPaths, repeatOver } from "./each.js";
import type { Batch, Entry } from "./file.js";

// Where a batch starts from.

export interface BatchOptions extends StartOptions {
  each?: string[];
  eachRepo?: string[];
  separate?: boolean;
}

const NOWHERE = { root: "", prefix: "" };

export function fromBatchFile(batch: Batch, options: BatchOptions): Promise<Start> {
  return startOn(batch, options, (place) => withFlags(batch.task, options, place));
}

export async function fromEach(goal: string | undefined, options: BatchOptions): Promise<Start> {
  const { each, eachRepo = [] } = options;
  const others = [each && eachRepo.length > 0 && "each-repo", options.repo && "repo", each && options.ref && "ref"];
  const clash = [...others, options.attach && "attach", options.diff && "diff"].find(Boolean);
  if (clash) throw new Failure("needs_context", `--${each ? "each" : "each-repo"} cannot go with --${clash}.`);
  const checkout = each && (await findCheckout(process.cwd()));
  const { input } = await readTaskInput(goal, options, checkout ?? NOWHERE);
  const entries: Entry[] = checkout
    ? repeatOver(await listPaths(checkout, each), input)
    : (await namesOf(eachRepo, options)).map((repo) => ({
        ...input,
        name: repo.slice(0, 64),
        after: [],
        repo,
        ref: options.ref,
      }));
  refuseOversized(entries.map(({ name }) => name));
  const task = TaskInput.parse({ goal: input.goal });
  const batch = { entries, final_gates: [], separate: eachRepo.length > 0 || undefined };
  return startOn(batch, options, () => Promise.resolve(task));
}

async function namesOf(lists: string[], options: BatchOptions): Promise<string[]> {
  const names = [...new Set(lists.flatMap((list) => list.split(",").map((name) => name.trim())))];
  if (names.join() !== "*") return names;
  const { repositories } = await (await connect(options)).get("/remotes", RemoteList);
  if (repositories.length > 0) return repositories.map(({ name }) => name);
  throw new Failure("needs_context", "No repository is registered.\nNext: countersign repo add URL");
}

async function startOn(
  { entries, final_gates, separate }: Pick<Batch, "entries" | "final_gates" | "separate">,
  options: BatchOptions,
  read: (place: typeof NOWHERE) => Promise<TaskInput>,
): Promise<Start> {
  const starter: Starter = {
    read: async (place) => ({ input: await read(place), exactFiles: [] }),
    connect: () => connect(options, { current: true }),
  };
  // With every task in a registered repository, no checkout is needed.
  const first = entries.every(({ repo }) => repo !== undefined) ? entries[0] : undefined;
  const repo = options.repo ?? first?.repo;
  const ref = options.ref ?? (options.repo === undefined ? first?.ref : undefined);
  const start = await (repo === undefined
    ? fromCheckout(process.cwd(), starter, { ref })
    : fromRemote(repo, starter, { ref }));
  const tasks: BatchRequest["tasks"] = [];
  const taken = new Map([[`${String(repo)} ${String(ref)}`, start.snapshot]]);
  for (const entry of entries) tasks.push(await placed(start.client, entry, taken));
  return { ...start, batch: { tasks, final_gates, separate: options.separate ?? separate } };
}

/** Each repository is fetched once, so that its tasks share a snapshot. */
async function placed(
  client: Client,
  { repo, ref, ...input }: Entry,
  taken: Map<string, Start["snapshot"]>,
): Promise<BatchRequest["tasks"][number]> {
  if (repo === undefined) return input;
  const key = `${repo} ${String(ref)}`;
  const snapshot = taken.get(key) ?? (await remoteSnapshot(client, repo, ref, input.allowed_paths));
  taken.set(key, snapshot);
  return { ...input, snapshot };
}
