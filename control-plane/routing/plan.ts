import type { Actor } from "../../proto/actor.js";
import type { SubmitRequest } from "../../proto/api.js";
import type { ServerConfig } from "../../proto/config.js";
import {
  aimedAt,
  combinePolicies,
  describeRule,
  needsMax,
  riskOf,
  rulesFor,
  SERVER_SOURCE,
  unite,
} from "../../proto/demands.js";
import { wantsAnswer, type Kind } from "../../proto/kind.js";
import { pathMatcher } from "../../proto/path-matcher.js";
import type { Policy } from "../../proto/policy.js";
import type { ReviewRule, Risk } from "../../proto/review.js";
import type { Route } from "../../proto/route.js";
import type { Pause, Reason, Routing, TaskClass } from "../../proto/routing.js";
import { Failure } from "../../proto/status.js";
import type { Brief, Task } from "../../proto/task.js";
import type { Settings } from "../services.js";
import type { Model } from "./catalogue.js";
import { classOf, complexityOf, hazardsOf, isRisky, type Found } from "./classify.js";
import { modelBehind } from "./identity.js";
import { judge } from "./judge.js";
import type { Limits } from "./limits.js";
import { resolveMode, type Authority, type Parties } from "./mode.js";
import { clashOf, SeveralReviewers } from "./reviewer.js";
import { lookUp, serverDemands, type Facts, type Settled } from "./rules.js";
import { chooseWorkers, skipped, type Wanted, type Workers } from "./workers.js";

// Decides who works on a task and who approves it, before anything is stored or spent. Pure.

export interface Situation {
  request: SubmitRequest;
  lead: Actor;
  policy: Policy;
  limits: Limits;
  budgeted: boolean;
  kind?: Kind;
  /** The model whose work the task is given. */
  author?: Model;
  /** The task that it starts from, if that is private. */
  privateSource?: string;
  /** The types of the attachments that are not text. */
  media?: string[];
  /** The files of a change that the lead wrote. */
  authored?: string[];
  /** They bear on the reviewer, who is fixed here. A worker's are looked at when it is claimed. */
  pauses?: Pause[];
  role?: Role;
}

/** What a task's place in a tree means for its routing. */
export interface Role extends Pick<Wanted, "namedBy" | "among" | "bar">, Pick<Parties, "led" | "team"> {
  /** For a part: the task that it is a part of, whose mode and privacy it shares. */
  whole?: Pick<Task, "id" | "reviewer" | "routing" | "parent">;
  /** For a whole: the rules of its parts. */
  review?: ReviewRule[];
  /** Its gates may still be to come, from a lead on the fleet. */
  gateless?: boolean;
}

export interface Plan extends Authority, Pick<Brief, "route" | "withheld"> {
  routing: Routing;
  /** With the review that the rule table adds. */
  policy: Policy;
  /** The least risk class: the caller's, or one that the task's words suggest. */
  risk?: Risk;
}

interface Assessment {
  facts: Facts;
  taskClass: Found<TaskClass>;
  leastRisk?: Found<Risk>;
  privacy?: string;
  policy: Policy;
}

/** What a task is, and the review that it needs, whoever works on it. */
export function assess(config: ServerConfig, situation: Omit<Situation, "lead" | "budgeted">): Assessment {
  const { request, authored, kind, role } = situation;
  const { task } = request;
  const answers = wantsAnswer(situation);
  const guess =
    !authored && !answers && request.worker === undefined && (!config.default_worker || config.rules.length > 0);
  const paths = [
    ...aimedAt({ allowed_paths: task.allowed_paths ?? ["."] }),
    ...(authored ?? []),
    ...(request.attached ?? []),
  ];
  const taskClass = kind?.class && !task.class ? { value: kind.class, why: "by its kind" } : classOf(task, guess);
  const leastRisk = leastRiskOf(situation, guess);
  const privacy = privacyOf(situation, paths);
  const risk = riskOf({ spec: { risk: leastRisk?.value }, policy: situation.policy }, paths);
  const facts: Facts = { kind, class: taskClass.value, risk, private: privacy !== undefined, paths };
  const own = withDemands(config, answers ? forAnswers(situation.policy) : situation.policy, facts);
  return { facts, taskClass, leastRisk, privacy, policy: withRules(own, role?.review) };
}

export function withRules(policy: Policy, review: ReviewRule[] | undefined): Policy {
  return review?.length ? { ...policy, ...unite([policy, { review }]) } : policy;
}

export function planRoutes(settings: Settings, situation: Situation): Plan {
  const { config } = settings;
  const { request, lead, limits, budgeted, authored, pauses, kind, media, role = {} } = situation;
  const { whole } = role;
  const { task } = request;
  const answers = wantsAnswer(situation);
  const { facts, taskClass, leastRisk, privacy, policy } = assess(config, situation);
  const complexity = complexityOf(task, taskClass.value);
  const rules = rulesFor({ spec: { risk: leastRisk?.value }, policy }, facts.paths);
  const unmet = whole && !(whole.reviewer ?? whole.parent?.bounds?.reviewer) && rules.find(needsMax);
  if (unmet) {
    const why = `It needs Max, which ${describeRule(unmet)} requires, and task ${whole.id}, above it, is in Lite.`;
    throw new Failure("needs_context", `${why}\nNext: start that task with --mode max`);
  }
  if (whole && privacy && !whole.routing?.private) {
    throw new Failure("needs_context", `The task is private (${privacy}), and task ${whole.id}, above it, is not.`);
  }

  const rule = lookUp(config, facts, "worker");
  const judgement = authored || answers ? undefined : judge(task, facts.class, [...policy.gates, ...task.gates]);
  const doubt = request.worker === undefined && !whole && judgement?.delegate === false && judgement.reason;
  if (!authored) refuseIfTold(settings, rule("refuse"), doubt);
  const needs = { class: facts.class, private: privacy, budgeted, media };
  const leadModel = modelBehind(config, lead.fingerprint);
  const given = task.effort ? { value: task.effort, source: "the caller" } : rule("effort");
  const workers: Workers = authored
    ? { ladder: [], below: [], reasons: [] }
    : chooseWorkers(settings, {
        named: request.worker,
        namedBy: role.namedBy,
        among: role.among,
        bar: role.bar,
        needs,
        rule,
        effort: { given, complexity, ceiling: limits.max_effort },
        leadModel,
        tools: kind?.tools,
        avoid: kind?.independent ? (situation.author ?? leadModel) : undefined,
      });
  const advice = rule("mode");
  const { authority, ladder, reasons } = staff(settings, whole ? { ...request, mode: "lite" } : request, workers, {
    lead,
    led: role.led,
    team: role.team,
    // A part's rules are met by its whole.
    rules: whole ? [] : rules,
    needs: { ...needs, class: "review" },
    rule: lookUp(config, facts, "reviewer"),
    ceiling: limits.max_effort,
    advised: advice?.builtIn ? advice.source : undefined,
    pauses,
    answers,
  });

  const cleared = [...ladder, authority.reviewer].every(
    (party) => party?.provider === undefined || config.providers[party.provider]?.cleared_for_private,
  );
  const [route] = ladder;
  const riskWhy =
    leastRisk?.value === facts.risk ? leastRisk.why : facts.risk === "low" ? "by default" : "by its paths";
  const classified = `${facts.class} (${taskClass.why}), ${complexity} complexity, ${facts.risk} risk (${riskWhy})`;
  const routing: Routing = {
    class: facts.class,
    complexity,
    risk: facts.risk,
    // An answer that had no need of private files can then be handed to any route.
    private: facts.private || (!whole && !role.team && !answers && cleared && limits.private.length > 0),
    delegate: judgement?.delegate ?? answers,
    reasons: [
      { step: "classified", route: null, reason: classified + (privacy ? `, private (${privacy})` : "") },
      ...(judgement ? [{ step: "judged", route: null, reason: judgement.reason }] : []),
      ...reasons,
      ...(route ? [chosen(route)] : []),
    ],
    ladder,
    ahead: ladder.slice(1).map(({ name }) => name),
    down: [],
    spent_attempts: 0,
    step_ups: 0,
  };
  const withheld = routing.private || limits.private.length === 0 ? undefined : limits.private;
  const mode_reason = whole ? `it is a part of task ${whole.id}` : authority.mode_reason;
  return { ...authority, mode_reason, route, routing, withheld, policy, risk: leastRisk?.value };
}

export function withDemands(config: ServerConfig, policy: Policy, facts?: Settled): Policy {
  return { ...policy, ...unite([policy, combinePolicies([[SERVER_SOURCE, serverDemands(config, facts)]])]) };
}

/** What a repository asks of changes does not bind an answer, which never reaches it. */
function forAnswers({ image, setup, services, risk }: Policy): Policy {
  return { gates: [], protect: [], image, setup, services, risk };
}

/** Where policy says which paths are risky, no guess is made. */
function leastRiskOf(
  { request: { task }, policy }: Pick<Situation, "request" | "policy">,
  guess: boolean,
): Found<Risk> | undefined {
  if (task.risk) return { value: task.risk, why: "as declared" };
  const hazard = guess && !policy.risk ? hazardsOf(task).find(({ value }) => isRisky(value)) : undefined;
  return hazard && { value: "high", why: hazard.why };
}

/** Why the task cannot do without private files. */
function privacyOf(
  { request, limits, privateSource, role }: Omit<Situation, "lead" | "budgeted">,
  paths: string[],
): string | undefined {
  if (role?.whole?.routing?.private) return `it is a part of the private task ${role.whole.id}`;
  if (privateSource) return `it starts from the private task ${privateSource}`;
  if (request.task.private) return "the task is declared private";
  if (limits.private.includes(".")) return "the repository is private";
  const path = paths.find(pathMatcher(limits.private, { broad: true }));
  return path && `${path} is private`;
}

function refuseIfTold(
  { config, configPath }: Settings,
  refusal: { value: string; source: string } | undefined,
  doubt: string | false,
): void {
  if (refusal) {
    const next = "Next: make the change yourself, and countersign submit it";
    throw new Failure(
      "needs_context",
      `${refusal.source} in ${configPath} refuses this task: ${refusal.value}\n${next}`,
    );
  }
  if (doubt && config.judge === "refuse") {
    throw new Failure(
      "needs_context",
      `The task is ${doubt}.\nNext: do it yourself, mend that, or insist with --worker`,
    );
  }
}

/** The first worker that leaves the task a reviewer, if it needs one, and after it the others that do. */
function staff(
  settings: Settings,
  request: SubmitRequest,
  { ladder, below, reasons }: Workers,
  parties: Parties,
): Pick<Workers, "ladder" | "reasons"> & { authority: Authority } {
  const options = ladder.length > 0 ? [...ladder, ...below] : [undefined];
  const failures: Failure[] = [];
  for (const worker of options) {
    let authority: Authority;
    try {
      authority = resolveMode(settings, request, { ...parties, worker });
    } catch (error) {
      if (!(error instanceof Failure) || error instanceof SeveralReviewers) throw error;
      failures.push(error);
      continue;
    }
    const { skips = [], ...settled } = authority;
    const { reviewer } = settled;
    const passed = ladder
      .slice(0, failures.length)
      .map(({ name }) => skipped(name, "it would leave the task no reviewer"));
    const rest = ladder.slice(failures.length + 1).map((route) => ({
      route,
      clash: reviewer && clashOf(settings.config, reviewer, { ...parties, worker: route }),
    }));
    return {
      authority: settled,
      ladder: [...(worker ? [worker] : []), ...rest.flatMap(({ route, clash }) => (clash ? [] : [route]))],
      reasons: [
        ...reasons.filter(({ route }) => route !== worker?.name),
        ...passed,
        ...skips,
        ...rest.flatMap(({ route, clash }) =>
          clash ? [skipped(route.name, `the reviewer could not judge its work: ${clash}`)] : [],
        ),
      ],
    };
  }
  throw failures[0] ?? new Error("no worker was tried");
}

function chosen({ name, origin, effort }: Route): Reason {
  const how =
    origin?.route === "the rule table"
      ? "it is the first that is fit, from the lowest rung up"
      : `by ${String(origin?.route)}`;
  return {
    step: "chosen",
    route: name,
    reason: origin?.effort ? `${how}; ${String(effort)} effort, from ${origin.effort}` : how,
  };
}
