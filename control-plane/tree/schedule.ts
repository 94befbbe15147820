import { Failure } from "../../proto/status.js";
import type { Fanout, Subtask, SubtaskInput } from "../../proto/tree.js";
import { overlap, stemsOf } from "./scopes.js";
import type { Standing } from "./standing.js";

// Which subtasks may start. Pure. The fleet's queue does the rest, as it does for any task.

export interface Progress {
  name: string;
  subtask: Subtask;
  /** That of its present round. */
  child?: Standing;
  outcome: Standing["outcome"] | "pending" | "blocked" | "dropped";
}

/** Each after all that it depends on, and otherwise as given. Throws for a cycle or an unknown dependency. */
export function inDependencyOrder<T extends { input: SubtaskInput }>(subtasks: T[]): T[] {
  const byName = new Map<string, T>();
  for (const subtask of subtasks) {
    const { name } = subtask.input;
    if (byName.has(name)) throw new Failure("needs_context", `Two tasks are named "${name}".`);
    byName.set(name, subtask);
  }
  const sorted = new Set<T>();
  const visit = (subtask: T, path: string[]): void => {
    const { name, after } = subtask.input;
    if (sorted.has(subtask)) return;
    if (path.includes(name)) {
      const cycle = [...path.slice(path.indexOf(name)), name].join(" after ");
      throw new Failure("needs_context", `The task "${name}" depends on itself: ${cycle}.`);
    }
    for (const other of after) {
      const needed = byName.get(other);
      if (!needed) {
        throw new Failure("needs_context", `The task "${name}" is after "${other}", which is no task's name.`);
      }
      visit(needed, [...path, name]);
    }
    sorted.add(subtask);
  };
  for (const subtask of subtasks) visit(subtask, []);
  return [...sorted];
}

export function progressOf({ subtasks }: Pick<Fanout, "subtasks">, children: Standing[]): Progress[] {
  const byRound = new Map(children.map((child) => [`${child.name} ${String(child.round)}`, child]));
  const known = new Map<string, Progress>();
  for (const subtask of subtasks) {
    const { name, after } = subtask.input;
    const child = byRound.get(`${name} ${String(subtask.round)}`);
    const stuck = after.some((other) => !["pending", "running", "passed"].includes(known.get(other)?.outcome ?? ""));
    const outcome = ownOutcome(subtask, child) ?? (stuck ? "blocked" : "pending");
    known.set(name, { name, subtask, child, outcome });
  }
  return [...known.values()];
}

function ownOutcome({ dropped, problem, messages }: Subtask, child?: Standing): Progress["outcome"] | undefined {
  if (dropped) return "dropped";
  if (problem) return "failed";
  return child && child.told < messages.length ? "running" : child?.outcome;
}

export interface Start {
  subtask: Subtask;
  /** The children whose changes it starts from, oldest first. */
  on: Standing[];
}

/** A subtask waits for its dependencies, and takes turns with those whose scopes overlap its own. */
export function startsOf({ strategy }: Pick<Fanout, "strategy">, progress: Progress[], children: Standing[]): Start[] {
  const rivals = strategy === "best_of" || strategy === "council";
  const placed = progress.map((each, index) => ({
    ...each,
    index,
    stems: rivals || each.subtask.reads ? [] : stemsOf(each.subtask.input.allowed_paths),
  }));
  const passed = new Map(progress.flatMap(({ name, child, outcome }) => (outcome === "passed" ? [[name, child]] : [])));
  return placed.flatMap(({ subtask, stems, outcome, index }) => {
    const { after } = subtask.input;
    if (outcome !== "pending" || !after.every((name) => passed.has(name))) return [];
    const near = placed.filter((other) => samePlace(other.subtask, subtask) && overlap(stems, other.stems));
    const ahead = (other: (typeof placed)[number]): boolean =>
      other.outcome === "running" || (other.outcome === "pending" && other.index < index);
    if (near.some(ahead)) return [];
    const under = new Set([...after, ...near.map(({ name }) => name)].filter((name) => passed.has(name)));
    for (const name of under) for (const lower of passed.get(name)?.on ?? []) under.add(lower);
    const here = placed.filter((other) => under.has(other.name) && samePlace(other.subtask, subtask));
    const below = new Set(here.map(({ name }) => passed.get(name)));
    return [{ subtask, on: children.filter((child) => below.has(child)) }];
  });
}

function samePlace(a: Subtask, b: Subtask): boolean {
  const [one, other] = [a.repository?.snapshot, b.repository?.snapshot];
  return one?.repository === other?.repository && one?.tree === other?.tree;
}

/** These subtasks, and all that depend on them. */
export function withDependants(subtasks: Subtask[], names: string[]): Set<string> {
  const all = new Set(names);
  for (const { input } of subtasks) if (input.after.some((name) => all.has(name))) all.add(input.name);
  return all;
}

export function dropping(subtasks: Subtask[], names: Set<string>): Subtask[] {
  return subtasks.map((each) => (names.has(each.input.name) ? { ...each, dropped: true } : each));
}
