import type { ServerConfig } from "../../proto/config.js";
import { aimedAt, rulesFor } from "../../proto/demands.js";
import { heightOf, type Route } from "../../proto/route.js";
import { refusal } from "../../proto/status.js";
import type { Brief } from "../../proto/task.js";
import { listSome } from "../../proto/text.js";
import { isLed, MAX_DEPTH, type Bounds, type SubtaskInput } from "../../proto/tree.js";
import { formatUsd } from "../../proto/usage.js";
import { toMicroUsd } from "../budgets/caps.js";
import { identify } from "../routing/catalogue.js";
import { sameModel } from "../routing/identity.js";
import { clashOf } from "../routing/reviewer.js";
import type { Candidate } from "../routing/workers.js";
import { firstOutside } from "./scopes.js";

// The ladder: who may delegate what to whom. Pure.

/** What a part of `parent` with this scope is held to. */
export function boundsBelow(parent: Brief, scope: string[] = []): Bounds {
  const { route, spec, fanout, reviewer } = parent;
  const above = parent.parent?.bounds;
  const lead = isLed(parent) && route ? [{ route: route.name, rung: route.rung, model: route.model }] : [];
  // One that holds the part's own patterns as they are adds nothing, and a batch's can be long.
  const adds = (outer: string[]): boolean => !outer.includes(".") && !scope.every((path) => outer.includes(path));
  return {
    scopes: [...(above?.scopes ?? []), spec.allowed_paths].filter(adds),
    hidden: [...new Set([...(above?.hidden ?? []), ...spec.gates.flatMap(({ hidden = [] }) => hidden)])],
    leads: [...(above?.leads ?? []), ...lead],
    workers: fanout?.lead?.workers ?? above?.workers,
    reviewer: reviewer ?? above?.reviewer,
  };
}

/** Tells why a route may not serve in a part of `parent`. */
export function barBelow(config: ServerConfig, parent: Brief): (route: Candidate) => string | undefined {
  const { leads, workers, reviewer } = boundsBelow(parent);
  const rules = rulesFor(parent, aimedAt(parent.spec));
  return (route) => {
    const { name, model, provider = "" } = route;
    if (parent.routing?.private && model && !config.providers[provider]?.cleared_for_private) {
      return `the task is private, and the provider "${provider}" is not cleared for private work`;
    }
    const higher = leads.findLast((lead) => heightOf(route) >= heightOf(lead));
    if (higher) {
      return `it is on the ${route.rung} rung, and the lead, ${higher.route}, delegates only below ${higher.rung}`;
    }
    const isOwn = (lead: string | undefined): boolean =>
      lead !== undefined &&
      (lead === model || sameModel(identify(lead, config.models), identify(model ?? "", config.models)));
    if (leads.some((lead) => isOwn(lead.model))) {
      return "it is its lead's own model, and no author approves its own work";
    }
    if (workers && !workers.includes(name)) return `the caller allows only ${listSome(workers)}`;
    const clash = reviewer && clashOf(config, reviewer, { worker: route, rules });
    return clash && `the reviewer could not judge its work: ${clash}`;
  };
}

/** The routes that a lead on the fleet may delegate to, the lowest rung first. */
export function teamOf(config: ServerConfig, lead: Brief): Candidate[] {
  const bar = barBelow(config, lead);
  return Object.entries(config.routes)
    .map(([name, route]) => ({ name, ...route }))
    .filter((route) => route.agent && bar(route) === undefined)
    .sort((a, b) => heightOf(a) - heightOf(b));
}

export function depthOf({ parent }: Pick<Brief, "parent">): number {
  return (parent?.above.length ?? 0) + 1;
}

export function refuseIfDeepest(task: Pick<Brief, "parent">): void {
  if (depthOf(task) < MAX_DEPTH) return;
  throw refusal(`A tree is at most ${String(MAX_DEPTH)} tasks deep, so this one can have no lead and no attempts.`);
}

export function refuseAsLead({ name, rung, tools }: Route, scope: string[]): void {
  if (rung === "grunt") throw refusal(`The route "${name}" is on the grunt rung, and a grunt never delegates.`);
  if (rung === "workhorse" && scope.includes(".")) {
    throw refusal(
      `The route "${name}" is a workhorse, which delegates only within a written allowlist.\nNext: name its paths, with --allow or allowed_paths`,
    );
  }
  if (tools === "files") throw refusal(`The route "${name}" has tools: files, and a lead needs a shell.`);
}

/** A child's scope and budget lie within its parent's. */
export function refuseBeyond(parent: Brief, { allowed_paths, budget_usd }: SubtaskInput, answers: boolean): void {
  const { spec, route, budget_micro_usd } = parent;
  if (!answers && !allowed_paths && isLed(parent) && route?.rung === "workhorse") {
    throw refusal("A workhorse delegates only within a written allowlist, so it must give allowed_paths.");
  }
  const outside = !answers && allowed_paths && firstOutside(allowed_paths, spec.allowed_paths);
  if (outside) throw refusal(`${outside} is not within the allowed paths above it: ${listSome(spec.allowed_paths)}.`);
  if (budget_micro_usd !== null && toMicroUsd(budget_usd ?? 0) > budget_micro_usd) {
    throw refusal(`Its budget is more than the ${formatUsd(budget_micro_usd / 1e6)} of the task above it.`);
  }
}
