import { OWNER } from "../../proto/actor.js";
import { combinePolicies, needsMax, rulesFor, SERVER_SOURCE } from "../../proto/demands.js";
import { Topic, type Check } from "../../proto/health.js";
import type { Reviewer } from "../../proto/review.js";
import { Route } from "../../proto/route.js";
import { Failure } from "../../proto/status.js";
import { identify } from "../routing/catalogue.js";
import { isTopRung, sameModel } from "../routing/identity.js";
import { chooseReviewer, NoReviewer } from "../routing/reviewer.js";
import { lookUp, serverDemands, type Facts } from "../routing/rules.js";
import type { Settings } from "../services.js";
import type { Seen } from "./pins.js";

const ORDINARY: Facts = { class: "bulk_code", risk: "low", private: false, paths: [] };

/** Who would review each worker in Max, for a person's ordinary task under the server's own policy. */
export function checkReviewers(settings: Settings, { answers }: Seen): Check[] {
  const { config, configPath } = settings;
  const policy = combinePolicies([[SERVER_SOURCE, serverDemands(config, ORDINARY)]]);
  const rules = rulesFor({ spec: {}, policy }, []);
  const parties = {
    lead: { kind: "user", name: OWNER } as const,
    rules,
    needs: { class: "review", budgeted: config.budgets.length > 0 } as const,
    rule: lookUp(config, ORDINARY, "reviewer"),
  };
  const reviewerOf = (worker: Route): Reviewer | Failure => {
    try {
      return chooseReviewer(settings, {}, { ...parties, worker }).reviewer;
    } catch (error) {
      if (error instanceof Failure) return error;
      throw error;
    }
  };
  const pairs = Object.entries(config.routes)
    .flatMap(([name, route]) => (route.agent ? [Route.parse({ name, ...route })] : []))
    .map((worker) => ({ worker, reviewer: reviewerOf(worker) }));
  const anyReviewed = pairs.some(({ reviewer }) => !(reviewer instanceof Failure) || lacksKey(reviewer));
  const fix = `add a route for another model, on the orchestrator rung, to ${configPath}`;

  return pairs.map(({ worker, reviewer }) => {
    const topic = new Topic("reviewer", worker.name);
    if (reviewer instanceof Failure) {
      const { message, fix: next } = topic.from(reviewer, fix);
      if (lacksKey(reviewer)) return topic.skipped("Its reviewer has no key.");
      // The strongest route is there to review the others.
      if (anyReviewed && isTopRung(worker.rung)) return topic.skipped(`It cannot work in Max. ${message}`);
      const remedy = reviewer instanceof NoReviewer ? fix : String(next);
      return rules.some(needsMax) && !anyReviewed
        ? topic.failed(reviewer.status, `Policy requires Max. ${message}`, remedy)
        : topic.warning(`It cannot work in Max. ${message}`, remedy);
    }
    const [ours, theirs] = [answers.get(worker.name) ?? worker.model, answers.get(reviewer.route) ?? reviewer.model];
    if (sameModel(identify(ours ?? "", config.models), identify(theirs, config.models))) {
      const message = `${theirs} answers for both it and its reviewer, ${reviewer.route}, so Max is refused.`;
      return topic.failed(
        "reviewer_unavailable",
        message,
        "pin two different models and turn off any fall-back, then countersign doctor --run",
      );
    }
    return identify(theirs, config.models)
      ? topic.ok(`${reviewer.route} (${theirs}) is independent of it.`)
      : topic.warning(
          `Which model its reviewer, ${reviewer.route}, is cannot be told from "${theirs}".`,
          `countersign doctor --run ${reviewer.route}, and add an unknown model under models in ${configPath}`,
        );
  });
}

/** The check of keys reports that. */
function lacksKey(failure: Failure): boolean {
  return failure instanceof NoReviewer && failure.keyless;
}
