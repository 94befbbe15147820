import { Failure } from "../../proto/status.js";
import type { Fanout, Subtask, SubtaskInput } from "../../proto/tree.js";
import { ScopeIndex, stemsOf } from "./scopes.js";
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
  const placed = progress.map((each) => {
    const { reads, input } = each.subtask;
    const place = placeOf(each.subtask);
    const stems = rivals || reads ? [] : stemsOf(input.allowed_paths);
    return { ...each, place, stems: stems.map((stem) => `${place}/${stem}`) };
  });
  const passed = new Map(placed.flatMap((each) => (each.outcome === "passed" ? [[each.name, each]] : [])));
  const age = new Map(children.map((child, index) => [child, index]));
  const [done, ahead] = [new ScopeIndex<string>(), new ScopeIndex<string>()];
  for (const { name, outcome, stems } of placed) {
    if (outcome === "passed") done.add(stems, name);
    if (outcome === "running") ahead.add(stems, name);
  }

  const starts: Start[] = [];
  for (const { name, subtask, outcome, place, stems } of placed) {
    if (outcome !== "pending") continue;
    const { after } = subtask.input;
    const waits = !after.every((other) => passed.has(other)) || ahead.overlaps(stems);
    ahead.add(stems, name);
    if (waits) continue;
    const under = new Set([...after, ...done.overlapping(stems)]);
    const on: Standing[] = [];
    for (const other of under) {
      const below = passed.get(other);
      for (const lower of below?.child?.on ?? []) under.add(lower);
      if (below?.child && below.place === place) on.push(below.child);
    }
    starts.push({ subtask, on: on.sort((a, b) => Number(age.get(a)) - Number(age.get(b))) });
  }
  return starts;
}

/** Each snapshot is as a folder of its own, so that scopes in two of them never overlap. */
function placeOf({ repository }: Subtask): string {
  return repository ? encodeURIComponent(`${repository.snapshot.repository} ${repository.snapshot.tree}`) : "";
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
