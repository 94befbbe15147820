import { formatPack, type GitObject } from "../../git/objects.js";
import { RepositoryReply, type SubmitRequest } from "../../proto/api.js";
import type { Client } from "../../proto/client.js";
import { distinct } from "../../proto/distinct.js";
import { sha256 } from "../../proto/hash.js";
import { ReplayList } from "../../proto/report.js";
import { Failure } from "../../proto/status.js";
import { taskPath } from "../../proto/task-path.js";
import { TaskView } from "../../proto/task.js";
import { clip } from "../../proto/text.js";
import { readSuiteTask, suiteNames, writeTree } from "./suite.js";

/** What the suite's spend goes by, in budgets and reports. */
const REPOSITORY = "countersign-bench";

/** One task that both routes are set. */
export interface Case {
  name: string;
  goal: string;
  /** Goes before `/tasks` and `/dry-run`. */
  path: string;
  body: Partial<SubmitRequest>;
}

export interface Selection {
  limit: number;
  only?: string[];
}

export function chooseFromSuite({ limit, only }: Selection): string[] {
  const names = suiteNames();
  const unknown = only?.find((name) => !names.includes(name));
  if (unknown === undefined) return distinct(only ?? names.slice(0, limit));
  throw new Failure(
    "needs_context",
    `The suite has no task "${clip(unknown, 60)}".\nNext: give --only one of ${names.join(", ")}`,
  );
}

export async function suiteCases(client: Client, names: string[]): Promise<Case[]> {
  const objects = new Map<string, GitObject>();
  const tasks = await Promise.all(
    names.map(async (name) => {
      const { input, files } = await readSuiteTask(name);
      return { name, input, tree: writeTree(files, objects) };
    }),
  );
  const trees = tasks.map(({ tree }) => tree);
  const request = { key: sha256(REPOSITORY), name: REPOSITORY, trees };
  const { id, known_trees } = await client.post("/repositories", request, RepositoryReply);
  if (trees.some((tree) => !known_trees.includes(tree))) {
    await client.upload(`/repositories/${id}/packs?trees=${trees.join(",")}`, await formatPack([...objects.values()]));
  }
  return tasks.map(({ name, input, tree }) => ({
    name,
    goal: input.goal,
    path: "",
    body: {
      task: input,
      snapshot: { version: 1, repository: id, base_commit: null, tree, policy_tree: tree, lineage: [] },
      purpose: "bench",
    },
  }));
}

export async function replayCases(client: Client, { limit, only }: Selection): Promise<Case[]> {
  const tasks = only
    ? await Promise.all(only.map((id) => client.get(taskPath(id), TaskView)))
    : (await client.get(`/replays?limit=${String(limit)}`, ReplayList)).tasks;
  if (tasks.length === 0) {
    throw new Failure(
      "needs_context",
      "There is no accepted task that you may replay.\nNext: leave out --replay, to use the bundled suite",
    );
  }
  return distinct(tasks.map(({ id, goal }) => ({ name: id, goal, path: `/replays/${id}`, body: {} })));
}
