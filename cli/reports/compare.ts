import type { Result } from "./trial.js";

// What two routes' results come to. Pure.

export type Pair<T> = [current: T, other: T];

export interface Score {
  route: string;
  passed: number;
  pass_rate: number | null;
  /** On the tasks that were compared, with failed attempts and reviews. */
  cost_usd: number | null;
  cost_estimated: boolean;
  cost_per_accepted_usd: number | null;
}

export interface Comparison {
  /** The tasks on which both routes passed or failed. */
  compared: number;
  routes: Pair<Score>;
  proposal: { route: string; in_place_of: string; reason: "more_passes" | "as_many_for_less" } | null;
  /** The tasks that only one route passed. */
  differed: number;
  /** How often equal routes would split those at least as unevenly: a two-sided sign test. */
  by_chance: number;
}

export function compare(routes: Pair<string>, results: Pair<Result>[]): Comparison {
  const pairs = results.filter(isCompared);
  const scores: Pair<Score> = [
    scoreOf(
      routes[0],
      pairs.map(([result]) => result),
    ),
    scoreOf(
      routes[1],
      pairs.map(([, result]) => result),
    ),
  ];
  const differed = pairs.filter(([a, b]) => a.outcome !== b.outcome).length;
  const lead = Math.abs(scores[0].passed - scores[1].passed);
  const reason = isEnough(pairs.length, results.length) ? reasonToChange(scores) : undefined;
  return {
    compared: pairs.length,
    routes: scores,
    proposal: reason ? { route: routes[1], in_place_of: routes[0], reason } : null,
    differed,
    by_chance: signTest(differed, (differed - lead) / 2),
  };
}

function isCompared(pair: Pair<Result>): boolean {
  return pair.every(({ outcome }) => outcome === "passed" || outcome === "failed");
}

export function isEnough(compared: number, planned: number): boolean {
  return compared * 2 > planned;
}

export function totalCost(results: Result[]): number | null {
  if (results.some(({ cost_usd }) => cost_usd === null)) return null;
  return results.reduce((sum, { cost_usd }) => sum + Math.round((cost_usd ?? 0) * 1e6), 0) / 1e6;
}

function scoreOf(route: string, results: Result[]): Score {
  const passed = results.filter(({ outcome }) => outcome === "passed").length;
  const cost = totalCost(results);
  return {
    route,
    passed,
    pass_rate: results.length > 0 ? passed / results.length : null,
    cost_usd: cost,
    cost_estimated: results.some(({ cost_estimated }) => cost_estimated),
    cost_per_accepted_usd: cost === null || passed === 0 ? null : Math.round((cost * 1e6) / passed) / 1e6,
  };
}

function reasonToChange([current, other]: Pair<Score>): "more_passes" | "as_many_for_less" | undefined {
  if (other.passed !== current.passed) return other.passed > current.passed ? "more_passes" : undefined;
  // An estimate is a ceiling, so it can show a route to be cheaper, but never to be dearer.
  if (other.passed === 0 || current.cost_estimated || current.cost_usd === null || other.cost_usd === null) {
    return undefined;
  }
  return other.cost_usd < current.cost_usd ? "as_many_for_less" : undefined;
}

function signTest(tosses: number, fewer: number): number {
  let tail = 0;
  for (let heads = 0, chance = 0.5 ** tosses; heads <= fewer; heads++) {
    tail += chance;
    chance *= (tosses - heads) / (heads + 1);
  }
  return Math.min(1, 2 * tail);
}
