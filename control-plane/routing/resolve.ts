import type { SubmitRequest } from "../../proto/api.js";
import { Rung, type Route } from "../../proto/config.js";
import { Failure } from "../../proto/status.js";
import { findProvider } from "../gateway/providers.js";
import { isPriced } from "../gateway/prices.js";
import type { Services } from "../services.js";

/** Max never becomes Lite, so asking for a reviewer where there can be none is refused. */
export function resolveMode({ mode, reviewer, lead }: SubmitRequest): "lite" {
  if (mode === "max" || reviewer !== undefined) {
    const message =
      "Max mode needs a model reviewer, which this release does not have. To review it yourself, leave out --mode max and --reviewer.";
    throw new Failure("reviewer_unavailable", message);
  }
  if (lead !== undefined) {
    throw new Failure("needs_context", "In this release the caller is always the lead. Leave out --lead.");
  }
  return "lite";
}

/** With no name: `default_worker`, or the first route on the lowest rung, taking one with a model before a fixed command. */
export function resolveWorker({ config, configPath }: Services, requested?: string): Route {
  const routes = Object.entries(config.routes).map(([name, route]) => ({ name, ...route }));
  const name = requested ?? config.default_worker;
  const rank = ({ model, rung }: Route): number => Rung.options.indexOf(rung) + (model ? 0 : Rung.options.length);
  const route =
    name === undefined ? routes.toSorted((a, b) => rank(a) - rank(b))[0] : routes.find((other) => other.name === name);
  if (route) return route;
  if (routes.length === 0) {
    throw new Failure("needs_context", `There is no route. Add one under routes in ${configPath}.`);
  }
  const known = routes.map((other) => other.name).join(", ");
  throw new Failure(
    "needs_context",
    `Unknown route "${String(name)}". Choose one of ${known} with --worker, or add it to ${configPath}.`,
  );
}

/** Refuses before anything is spent. */
export function preflight(services: Services, route: Route, budgeted: boolean): void {
  if (route.provider === undefined || route.model === undefined) return;
  const provider = findProvider(services, route.provider);
  if (budgeted && !isPriced(provider, route.model)) {
    throw new Failure(
      "needs_context",
      `No price is known for ${route.model}, so a budget cannot be held. Leave out --budget, or choose another --worker.`,
    );
  }
}
