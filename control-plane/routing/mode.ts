import { isPerson, type Actor } from "../../proto/actor.js";
import type { SubmitRequest } from "../../proto/api.js";
import { describeRule, needsMax } from "../../proto/demands.js";
import type { ReviewRule } from "../../proto/review.js";
import type { Effort, Route } from "../../proto/route.js";
import type { Pause } from "../../proto/routing.js";
import { causeOf, Failure } from "../../proto/status.js";
import type { Brief } from "../../proto/task.js";
import type { Settings } from "../services.js";
import type { Needs } from "./fitness.js";
import { isTopRung, modelBehind, rungOf, undeclared } from "./identity.js";
import { chooseReviewer, NoReviewer, type Choice } from "./reviewer.js";
import type { Lookup } from "./rules.js";

/** A review reserves about a dollar. Nobody asked for an advised one, so it must not be what a budget runs out on. */
const ROOM_FOR_REVIEW_USD = 2;

export interface Parties {
  lead: Actor;
  /** Absent when the lead wrote the change. */
  worker?: Route;
  /** `worker` is a lead on the fleet. */
  led?: boolean;
  /** Other routes that are named to work in the task's tree. */
  team?: Pick<Route, "provider" | "model">[];
  /** The rules that hold for the task. */
  rules: ReviewRule[];
  /** What a reviewer's route must be fit for. */
  needs: Needs;
  /** The rule table's rows for reviewers. */
  rule: Lookup;
  ceiling?: Effort;
  /** The built-in rule that asks for Max where it can be had. */
  advised?: string;
  pauses?: Pause[];
  /** The task gives an answer. */
  answers?: boolean;
}

export type Authority = Pick<Brief, "mode" | "mode_reason" | "reviewer"> & Partial<Pick<Choice, "skips">>;

/** Who approves. Max never becomes Lite: where it is asked for and cannot be had, the task is refused. */
export function resolveMode(services: Settings, request: SubmitRequest, parties: Parties): Authority {
  const { config, configPath } = services;
  const { lead, worker, rules } = parties;
  const rule = rules.find(needsMax);
  const lite = (mode_reason: string): Authority => ({ mode: "lite", mode_reason });
  if (request.mode === "lite") {
    if (rule) {
      throw new Failure("needs_context", `${capital(describeRule(rule))} requires Max.\nNext: leave out --mode lite`);
    }
    if (request.reviewer === undefined) return lite("--mode lite was given");
    throw new Failure("needs_context", "Lite has no reviewer.\nNext: leave out --mode lite or --reviewer");
  }

  const asked = request.mode ? "--mode max was given" : request.reviewer !== undefined && "--reviewer was given";
  const required = asked || (rule && `${describeRule(rule)} requires it`);
  if (parties.answers && !required) return lite("an answer reaches no repository");
  const model = modelBehind(config, lead.fingerprint);
  if (!isPerson(lead) && !model && !(lead.service && lead.fingerprint === undefined)) {
    if (lead.fingerprint !== undefined) {
      throw new Failure(
        "needs_context",
        `The catalogue cannot tell which model ${lead.fingerprint} is.\nNext: declare the model's full id, or add it under models in ${configPath}${required ? "" : "; --mode lite needs neither"}`,
      );
    }
    if (required || !worker || parties.led) throw undeclared(lead);
    return lite("the lead's token is older than fingerprints");
  }

  const max = (mode_reason: string): Authority => ({
    mode: "max",
    mode_reason,
    ...chooseReviewer(services, request, { ...parties, leadModel: model }),
  });
  if (required) return max(required);
  const fleet = parties.led ? worker : undefined;
  const [name, rung] = fleet ? [fleet.name, fleet.rung] : [model?.model, model && rungOf(config, model)];
  const unranked = lead.service ? "the lead is a service account" : "the lead is a person";
  const standing = name ? `the lead, ${name}, is on the ${String(rung)} rung` : unranked;
  const trusted = !rung || isTopRung(rung);
  if (trusted && worker) {
    const { advised } = parties;
    if (advised === undefined) return lite(standing);
    const without = (why: string): Authority => lite(`${standing}; ${advised} would add a reviewer, but ${why}`);
    const caps = [request.budget_usd, ...config.budgets.map(({ per, usd }) => (per === "task" ? usd : undefined))];
    if (caps.some((usd = Infinity) => usd < ROOM_FOR_REVIEW_USD)) return without("its budget leaves no room for one");
    try {
      return max(`${advised} adds a reviewer, unless --mode lite is given`);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return without(`there is none. ${causeOf(error).replace(/\.$/, "")}`);
    }
  }
  try {
    return max(trusted ? "the lead wrote the change" : standing);
  } catch (error) {
    if (!(error instanceof NoReviewer)) throw error;
    if (!trusted) {
      const message = `${capital(standing)}, so its tasks need a reviewer, unless --mode lite is given. ${error.message}`;
      throw new Failure("needs_context", message);
    }
    if (error.keyless) {
      throw new NoReviewer(`${error.message}\nNext: to have a second person approve instead, add --mode lite`);
    }
    return lite("the lead wrote the change and there is no reviewer, so a second person approves");
  }
}

function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
