import type { ServerConfig } from "../../proto/config.js";
import type { Kind } from "../../proto/kind.js";
import { heightOf, PROTOCOL_OF, Route, type RouteConfig } from "../../proto/route.js";
import type { Reason } from "../../proto/routing.js";
import { causeOf, Failure } from "../../proto/status.js";
import { NO_TOKENS } from "../../proto/usage.js";
import { priceOf } from "../gateway/prices.js";
import type { Settings } from "../services.js";
import { identify, type Model } from "./catalogue.js";
import { unfitness, type Needs } from "./fitness.js";
import { sameModel } from "./identity.js";
import { effortFor, type EffortWishes } from "./limits.js";
import type { Lookup } from "./rules.js";

// Which routes may work on a task, and in what order.

export interface Wanted {
  /** The route that the caller names. It is used as named, and alone. */
  named?: string;
  namedBy?: string;
  /** The only routes to choose from, in place of the rule table's. */
  among?: { value: string[]; source: string };
  /** Why the task's place in its tree rules a route out. */
  bar?: (route: Candidate) => string | undefined;
  needs: Needs;
  rule: Lookup;
  effort: EffortWishes;
  leadModel?: Model;
  /** The kind's. With `none`, a route needs a model and no agent. */
  tools?: Kind["tools"];
  /** Routes of this model's family go last. */
  avoid?: Model;
}

export interface Workers {
  ladder: Route[];
  /** Fit but for a built-in rule's rung, strongest first. */
  below: Route[];
  reasons: Reason[];
}

export type Candidate = RouteConfig & { name: string };

/** An agent's tokens are mostly read from the cache. */
const TYPICAL_MIX = { ...NO_TOKENS, input: 10_000, cache_read: 80_000, output: 5000 };

export function chooseWorkers(settings: Settings, wanted: Wanted): Workers {
  const { config } = settings;
  const { named, rule } = wanted;
  const listed = wanted.among ?? rule("routes");
  const pinned = (route: Candidate, source: string): Route =>
    pin(config, narrowed(route, wanted), source, wanted.effort);
  if (named !== undefined) {
    const route = findNamed(settings, named);
    const failure =
      barred(route, wanted) ?? cannotWork(settings, route, wanted) ?? unfitness(settings, route, wanted.needs);
    if (failure) throw failure;
    return { ladder: [pinned(route, wanted.namedBy ?? "--worker")], below: [], reasons: [] };
  }

  const candidates = listed
    ? [...new Set(listed.value)].map((name) => findNamed(settings, name))
    : inOrder(config, wanted);
  const failures = new Map(candidates.map((route) => [route, objection(settings, route, wanted)]));
  const fit = candidates.filter((route) => !failures.get(route));
  const reasons = [...failures].flatMap(([{ name }, failure]) => (failure ? [skipped(name, causeOf(failure))] : []));
  if (fit.length === 0) throw noRoute(settings, failures);

  const floor = rule("rung");
  const least = floor && !(listed && floor.builtIn) ? heightOf({ rung: floor.value }) : 0;
  const highest = Math.max(...fit.map(heightOf));
  if (floor && !floor.builtIn && highest < least) {
    const why = `${floor.source} asks for the ${floor.value} rung or above, and no such route can work on the task.`;
    throw new Failure("needs_context", `${why}\nNext: add one under routes in ${settings.configPath}`);
  }
  const isOwn = ({ model }: Candidate): boolean =>
    identify(model ?? "", config.models)?.family === wanted.avoid?.family;
  const others = wanted.avoid ? fit.filter((route) => route.model && !isOwn(route)) : [];
  // Another family counts for more than a built-in rule's rung.
  const reach = floor?.builtIn && others.length > 0 ? Math.max(...others.map(heightOf)) : highest;
  const low = fit.filter((route) => heightOf(route) < Math.min(least, reach));
  reasons.push(
    ...low.map(({ name }) => skipped(name, `${String(floor?.source)} asks for the ${String(floor?.value)} rung`)),
  );
  const preferred = preferOthers(
    config,
    fit.filter((route) => !low.includes(route)),
    wanted,
    reasons,
  );
  const ladder = preferred.toSorted((a, b) => Number(others.includes(b)) - Number(others.includes(a)));
  const passed = preferred.slice(
    0,
    preferred.findIndex((route) => route === ladder[0]),
  );
  reasons.push(
    ...passed.map(({ name }) => skipped(name, `it is of the author's family, ${String(wanted.avoid?.family)}`)),
  );

  const source = ({ name }: Candidate): string =>
    listed?.source ?? (name === config.default_worker ? "default_worker" : "the rule table");
  return {
    ladder: ladder.map((route) => pinned(route, source(route))),
    below: floor?.builtIn
      ? low.toSorted((a, b) => heightOf(b) - heightOf(a)).map((route) => pinned(route, source(route)))
      : [],
    reasons,
  };
}

export function skipped(route: string, reason: string): Reason {
  return { step: "skipped", route, reason };
}

function barred(route: Candidate, { bar }: Wanted): Failure | undefined {
  const why = bar?.(route);
  return why === undefined
    ? undefined
    : new Failure("needs_context", `The route "${route.name}" cannot be used: ${why}.`);
}

export function findNamed({ config: { routes }, configPath }: Settings, name: string): Candidate {
  const route = Object.hasOwn(routes, name) ? routes[name] : undefined;
  if (route) return { name, ...route };
  const known = Object.keys(routes);
  throw new Failure(
    "needs_context",
    `Unknown route "${name}". Choose one of ${known.join(", ")}, or add it to ${configPath}.`,
  );
}

/** Lowest rung first, from `default_worker` up. A fixed command is no stand-in for a model, nor for another on its rung. */
function inOrder(config: ServerConfig, { tools, bar }: Wanted): Candidate[] {
  const byPrice = (config.order ?? (predatesOrdering(config) ? "file" : "price")) === "price";
  const price = ({ provider = "", model = "" }: Candidate): number => {
    const where = config.providers[provider];
    return (byPrice && where ? priceOf(where, model, TYPICAL_MIX) : null) ?? Number.MAX_SAFE_INTEGER;
  };
  const all = Object.entries(config.routes)
    .flatMap(([name, route]) =>
      (tools === "none" ? route.model : (route.agent ?? name === config.default_worker)) ? [{ name, ...route }] : [],
    )
    .map((route) => ({ route, price: price(route) }))
    .sort((a, b) => heightOf(a.route) - heightOf(b.route) || a.price - b.price)
    .map(({ route }) => route);
  const open = all.filter((route) => bar?.(route) === undefined);
  const first =
    open.find(({ name }) => name === config.default_worker) ?? open.find(({ model }) => model) ?? open[0] ?? all[0];
  if (!first) return [];
  const follows = (route: Candidate): boolean =>
    first.model ? route.model !== undefined && heightOf(route) >= heightOf(first) : heightOf(route) > heightOf(first);
  return [first, ...all.filter((route) => route !== first && follows(route))];
}

/** A file that could have been written for a release that took routes in its order still means that. */
function predatesOrdering({ providers, routes, rules, budgets }: ServerConfig): boolean {
  const isOld = (provider: object): boolean =>
    Object.entries(provider).every(
      ([key, value]) => value === undefined || ["protocol", "base_url", "key_env", "key_file"].includes(key),
    );
  const agents = Object.values(routes).map(({ agent = "command" }) => agent);
  const oldAgents = agents.every((agent) => agent === "claude-code" || agent === "command");
  return oldAgents && rules.length + budgets.length === 0 && Object.values(providers).every(isOld);
}

function narrowed(route: Candidate, { tools }: Wanted): Candidate {
  if (tools === "none") return { ...route, agent: undefined, command: undefined };
  return tools === "files" && route.agent !== "command" && route.agent !== "codex" ? { ...route, tools } : route;
}

export function cannotWork(
  { config, configPath }: Settings,
  { name, agent, model, provider = "" }: Candidate,
  { tools }: Pick<Wanted, "tools"> = {},
): Failure | undefined {
  if (tools === "none") {
    return model
      ? undefined
      : new Failure("needs_context", `The route "${name}" has no model to ask. See ${configPath}.`);
  }
  const [speaks, needed] = [config.providers[provider]?.protocol, agent && PROTOCOL_OF[agent]];
  const why = agent
    ? needed && speaks !== needed && `its provider speaks ${String(speaks)}, and ${agent} needs ${needed}`
    : "it has no agent";
  return why
    ? new Failure("needs_context", `The route "${name}" can review but not work: ${why}. See ${configPath}.`)
    : undefined;
}

function objection(settings: Settings, route: Candidate, wanted: Wanted): Failure | undefined {
  const { needs, leadModel } = wanted;
  // A route that the caller listed is as good as named.
  if (!wanted.among && sameModel(leadModel, identify(route.model ?? "", settings.config.models))) {
    const next = `do it yourself and countersign submit it, or insist with --worker ${route.name}`;
    return new Failure("needs_context", `${String(route.model)} is the caller's own model.\nNext: ${next}`);
  }
  return barred(route, wanted) ?? cannotWork(settings, route, wanted) ?? unfitness(settings, route, needs);
}

function noRoute({ configPath }: Settings, failures: Map<Candidate, Failure | undefined>): Failure {
  const all = [...failures].flatMap(([{ name }, failure]) => (failure ? [{ name, failure }] : []));
  const [first] = all;
  if (!first) {
    return new Failure("needs_context", `There is no route with an agent. Add one under routes in ${configPath}.`);
  }
  const { status, message } = first.failure;
  if (all.every(({ failure }) => failure.message === message)) return first.failure;
  const lines = all.map(({ name, failure }) => `\n  ${name}: ${causeOf(failure)}`);
  return new Failure(
    status,
    `No route can work on the task:${lines.join("")}${message.slice(causeOf(first.failure).length)}`,
  );
}

/** Unless a rule lists the routes, only within a rung, so that it never buys a dearer one. */
function preferOthers(
  config: ServerConfig,
  routes: Candidate[],
  { rule, leadModel }: Wanted,
  reasons: Reason[],
): Candidate[] {
  const preference = rule("other_provider");
  if (!preference?.value || !leadModel) return routes;
  const isOwn = ({ model = "" }: Candidate): boolean => identify(model, config.models)?.family === leadModel.family;
  const sorted = rule("routes")
    ? routes.toSorted((a, b) => Number(isOwn(a)) - Number(isOwn(b)))
    : routes.toSorted((a, b) => heightOf(a) - heightOf(b) || Number(isOwn(a)) - Number(isOwn(b)));
  const [first] = routes;
  if (first && first !== sorted[0] && isOwn(first)) {
    reasons.push(
      skipped(first.name, `${preference.source} prefers another provider than the caller's, ${leadModel.family}`),
    );
  }
  return sorted;
}

function pin({ providers }: ServerConfig, route: Candidate, source: string, wishes: EffortWishes): Route {
  const { name, model, provider = "" } = route;
  if (model === undefined) return Route.parse({ ...route, origin: { route: source } });
  const { effort, source: effortSource } = effortFor(name, route.effort, wishes);
  return Route.parse({
    ...route,
    protocol: providers[provider]?.protocol,
    effort,
    max_effort: wishes.ceiling,
    origin: { route: source, model: `routes.${name}.model`, effort: effortSource },
  });
}
