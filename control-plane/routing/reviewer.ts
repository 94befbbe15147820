import type { SubmitRequest } from "../../proto/api.js";
import type { ServerConfig } from "../../proto/config.js";
import { describeRule } from "../../proto/demands.js";
import type { Reviewer } from "../../proto/review.js";
import { heightOf, type Route } from "../../proto/route.js";
import type { Pause, Reason } from "../../proto/routing.js";
import { causeOf, Failure } from "../../proto/status.js";
import { describePause } from "../gateway/pauses.js";
import type { Settings } from "../services.js";
import { identify, type Model } from "./catalogue.js";
import { unfitness } from "./fitness.js";
import { isTopRung, sameModel } from "./identity.js";
import { effortFor } from "./limits.js";
import type { Parties } from "./mode.js";
import { skipped } from "./workers.js";

export class NoReviewer extends Failure {
  /** `keyless` says that a route would do, if only it had its key. */
  constructor(
    message: string,
    readonly keyless = false,
  ) {
    super("reviewer_unavailable", message);
  }
}

/** The caller must choose. Another worker would only settle it by chance. */
export class SeveralReviewers extends Failure {}

type Others = Parties & { leadModel?: Model };

export interface Choice {
  reviewer: Reviewer;
  /** Why each listed route before it was passed over. */
  skips: Reason[];
}

/**
 * The route that is named, or the first fit one that a rule or `reviewers` lists, or the one fit model on a top rung. This
 * judges by the configuration, before anything is spent. What the gateway then observes is judged again.
 */
export function chooseReviewer(
  settings: Settings,
  { reviewer: named }: Pick<SubmitRequest, "reviewer">,
  others: Others,
): Choice {
  const { config, configPath } = settings;
  const { routes, reviewers, models } = config;
  if (named !== undefined && !(reviewers ?? Object.keys(routes)).includes(named)) {
    const [key, names] = reviewers ? ["reviewers", reviewers] : ["routes", Object.keys(routes)];
    throw new NoReviewer(
      `"${named}" is not under ${key} in ${configPath}.\nNext: add it, or choose from ${names.join(", ")} with --reviewer`,
    );
  }
  const listed = others.rule("routes")?.value ?? reviewers;
  const onTop = Object.entries(routes)
    .filter(([, { rung, model }]) => model && isTopRung(rung))
    .sort(([, a], [, b]) => heightOf(b) - heightOf(a))
    .map(([name]) => name);
  const names = named === undefined ? (listed ?? onTop) : [named];
  const judged = names.map((name) => judge(settings, name, others));
  const fit = judged.flatMap((each) => (each instanceof Failure ? [] : [each]));
  const pauseOf = ({ provider }: Reviewer): Pause | undefined =>
    others.pauses?.find((pause) => pause.provider === provider);
  const reviewer = fit.find((each) => !pauseOf(each)) ?? fit[0];
  if (!reviewer) {
    throw noReviewer(
      settings,
      judged.filter((each) => each instanceof Failure),
    );
  }

  const distinct = new Set(fit.map(({ model }) => identify(model, models)?.model ?? model));
  // Where risk asks for a reviewer, it gets the strongest.
  if (!listed && others.advised === undefined && distinct.size > 1) {
    throw new SeveralReviewers(
      "needs_context",
      `Several models could review: ${fit.map(({ route }) => route).join(", ")}.\nNext: choose one with --reviewer, or list them in order under reviewers in ${configPath}`,
    );
  }
  const skips = judged.slice(0, judged.indexOf(reviewer)).flatMap((each, index) => {
    if (each instanceof Failure) return skipped(String(names[index]), causeOf(each));
    const pause = pauseOf(each);
    return pause ? skipped(each.route, `as a reviewer, since ${describePause(pause)}`) : [];
  });
  return { reviewer, skips };
}

function noReviewer({ configPath }: Settings, failures: Failure[]): NoReviewer {
  const why = failures.map(causeOf).join(" ") || "No route is on the orchestrator or executive rung.";
  const next =
    failures.map((failure) => failure.message.slice(causeOf(failure).length)).find(Boolean) ??
    `\nNext: name an independent model's route with --reviewer, or add one under routes in ${configPath}`;
  const keyless = failures.some(({ status }) => status === "provider_unavailable");
  return new NoReviewer(why + next, keyless);
}

/** The route as a reviewer, or why it cannot be one. */
function judge(settings: Settings, name: string, others: Others): Reviewer | Failure {
  const { config } = settings;
  const route = config.routes[name];
  const unfit = (why: string): Failure => new Failure("needs_context", `The route "${name}" cannot review: ${why}.`);
  if (!route?.provider || !route.model) return unfit("it has no model");
  if (config.reviewers && !config.reviewers.includes(name)) return unfit("it is not under reviewers");
  const { provider, model } = route;
  const floor = others.rule("rung");
  if (floor && heightOf(route) < heightOf({ rung: floor.value })) {
    return unfit(`${floor.source} asks for the ${floor.value} rung`);
  }
  const clash = clashOf(config, { provider, model }, others);
  if (clash) return unfit(clash);
  const failure = unfitness(settings, route, others.needs);
  if (failure) return new Failure(failure.status, `The route "${name}" cannot review. ${failure.message}`);
  const { effort } = effortFor(name, route.effort, {
    given: others.rule("effort"),
    complexity: "medium",
    ceiling: others.ceiling,
  });
  return { route: name, provider, model, effort };
}

/** Why a reviewer is not independent of the lead or of this worker. */
export function clashOf(
  { models }: ServerConfig,
  { provider, model }: Pick<Reviewer, "provider" | "model">,
  {
    worker,
    team = [],
    led,
    rules,
    leadModel,
  }: Pick<Others, "team" | "led" | "rules" | "leadModel"> & {
    worker?: Pick<Route, "provider" | "model">;
  },
): string | undefined {
  const own = identify(model, models);
  const workers = [worker, ...team].map((route) => ({ route, known: identify(route?.model ?? "", models) }));
  if (sameModel(own, leadModel)) return `${model} is the ${led ? "caller" : "lead"}'s own model`;
  const same = workers.find(
    ({ route, known }) => sameModel(own, known) || (route?.provider === provider && route.model === model),
  );
  if (same) return `${model} is the ${led && same.route === worker ? "lead" : "worker"}'s own model`;
  const rule = rules.find(({ other_vendor }) => other_vendor);
  const shares = own && [leadModel, ...workers.map(({ known }) => known)].some((other) => other?.family === own.family);
  return rule && shares ? `${describeRule(rule)} requires another vendor than ${own.family}` : undefined;
}
